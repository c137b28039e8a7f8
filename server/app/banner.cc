#include "server/app/banner.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "kernels/onednn/isa.h"
#include "server/core/version.h"
#include "server/embedded/embedded_store.h"
#include "server/inference/datatype.h"

namespace octavo {
namespace {

std::string FormatPorts(const std::vector<ServedTensor>& tensors) {
  std::string text;
  for (const ServedTensor& tensor : tensors) {
    if (!tensor.listed) continue;
    const Port& port = tensor.port;
    absl::StrAppend(&text, text.empty() ? "" : ", ", port.name, " ", DatatypeName(port.type),
                    port.shape ? FormatShape(*port.shape) : "");
  }
  return text;
}

std::string FormatSignature(const Signature& signature) {
  std::string tensors =
      absl::StrCat(FormatPorts(signature.inputs), " -> ", FormatPorts(signature.outputs));
  if (!signature.text.ok()) {
    return absl::StrCat(tensors, "; no text, since ", signature.text.status().message());
  }
  const TextModel* text = signature.text->get();
  if (text == nullptr) return tensors;
  if (const absl::Status able = text->CheckTask(text->task()); !able.ok()) {
    return absl::StrCat(tensors, "; no text, since ", able.message());
  }
  const std::string results[] = {absl::StrCat("an embedding of ", text->width()),
                                 "a relevance score", absl::StrCat(text->width(), " labels")};
  return absl::StrCat("text of up to ", text->max_tokens(), " tokens -> ",
                      results[static_cast<size_t>(text->task())]);
}

std::string FormatModel(const Model& model) {
  const std::string detail = model.program == nullptr
                                 ? absl::StrCat("did not load: ", model.error.message())
                                 : absl::StrCat(FormatSignature(*model.signature),
                                                model.config.quantize ? ", quantized" : "");
  // Names come from files, and must not reach the terminal as control codes.
  return absl::StrReplaceAll(
      absl::Utf8SafeCEscape(
          absl::StrCat(model.name, model.version.empty() ? "" : " v", model.version, ": ", detail)),
      {{"\\'", "'"}});
}

std::string SampleCall(const ServeOptions& options, const Address& address) {
  const SecurityFiles& security = options.security;
  std::string call =
      security.certificate.empty() ? "grpcurl -plaintext" : "grpcurl -cacert CA_FILE";
  if (!security.client_ca.empty()) call += " -cert CERT_FILE -key KEY_FILE";
  if (!security.token.empty()) call += " -H \"authorization: Bearer $TOKEN\"";
  const bool embedded = options.models.root.empty();
  if (embedded) absl::StrAppend(&call, " -d '", EmbeddedSampleRequest(), "'");
  return absl::StrCat(call, " ", address.ToString(), " inference.GRPCInferenceService/",
                      embedded ? "ModelInfer" : "RepositoryIndex");
}

// For the first text model that can answer, or else nothing.
std::string SampleTextCall(const ServeOptions& options, const Address& address,
                           const Repository::Models& models) {
  constexpr std::pair<std::string_view, std::string_view> kCalls[] = {
      {"embeddings", R"("input": "Hello, world")"},
      {"rerank", R"("query": "What is the capital of Peru?", "documents": ["Lima", "A bean"])"},
      {"classify", R"("input": "What a fine day")"}};
  const auto is_plain = [](char c) { return absl::ascii_isprint(c) && c != '\''; };
  for (const std::shared_ptr<const Model>& model : models) {
    const TextModel* text = TextSideOf(*model).value_or(nullptr);
    if (text == nullptr || !text->CheckTask(text->task()).ok()) continue;
    if (!std::ranges::all_of(model->name, is_plain)) continue;
    const SecurityFiles& security = options.security;
    std::string call = security.certificate.empty() ? "curl" : "curl --cacert CA_FILE";
    if (!security.client_ca.empty()) call += " --cert CERT_FILE --key KEY_FILE";
    if (!security.token.empty()) call += " -H \"Authorization: Bearer $TOKEN\"";
    const auto& [route, members] = kCalls[static_cast<size_t>(text->task())];
    return absl::StrCat(call, security.certificate.empty() ? " http://" : " https://",
                        address.ToString(), "/v1/", route, R"( -d '{"model": )",
                        QuoteJson(model->name), ", ", members, "}'");
  }
  return "";
}

}  // namespace

std::string FormatBanner(const ServeOptions& options, const Ports& ports,
                         const Repository::Models& models) {
  std::string banner = absl::StrCat("Octavo ", Version(), " is ready\n");
  const auto add = [&](std::string_view label, std::string_view text) {
    absl::StrAppendFormat(&banner, "  %-8s %s\n", label, text);
  };
  const onednn::Isa& isa = onednn::DetectIsa();
  const int threads = options.load.kernel_threads;
  add("CPU", absl::StrCat(isa.cpu_model, ", using ", isa.name, " (vectors: ", isa.vectors, ")"));
  add("Workers", absl::StrCat(options.scheduling.workers, ", each with ", threads,
                              threads == 1 ? " thread" : " threads"));
  if (models.empty()) add("Models", "none yet; add one as <repository>/<model>/1/model.onnx");
  for (const std::shared_ptr<const Model>& model : models) {
    add(model == models.front() ? "Models" : "", FormatModel(*model));
  }
  add("gRPC", ports.grpc.ToString());
  add("HTTP", absl::StrCat(options.security.certificate.empty() ? "http://" : "https://",
                           ports.http.ToString(), "/v2/health/ready"));
  add("Metrics", absl::StrCat("http://", ports.metrics.ToString(), "/metrics"));
  const std::string call = SampleTextCall(options, ports.http, models);
  return absl::StrCat(banner, "Try it:\n  ", call.empty() ? SampleCall(options, ports.grpc) : call,
                      "\n");
}

}  // namespace octavo
