// The calls of the text API.
#include "absl/status/status_macros.h"
#include "client/cpp/connection.h"
#include "octavo/client.h"
#include "octavo/v1/text_service.pb.h"

namespace octavo::client {
namespace {

template <typename Request, typename Options>
Request TextRequest(std::string_view model, std::vector<std::string> texts,
                    const Options& options) {
  Request request;
  request.set_model(model);
  request.set_version(options.version);
  request.set_truncate(options.truncate);
  for (std::string& text : texts) request.add_texts(std::move(text));
  return request;
}

template <typename Reply>
TextUsage UsageOf(const Reply& reply) {
  return {reply.version(), reply.tokens(), reply.truncated_texts()};
}

absl::StatusOr<Embeddings> ReadEmbeddings(const absl::StatusOr<v1::EmbedResponse>& reply) {
  ABSL_RETURN_IF_ERROR(reply.status());
  Embeddings result{.usage = UsageOf(*reply)};
  for (const v1::Embedding& embedding : reply->embeddings()) {
    result.vectors.emplace_back(embedding.values().begin(), embedding.values().end());
  }
  return result;
}

absl::StatusOr<Ranking> ReadRanking(const absl::StatusOr<v1::RerankResponse>& reply) {
  ABSL_RETURN_IF_ERROR(reply.status());
  Ranking result{.usage = UsageOf(*reply)};
  for (const v1::RankedText& text : reply->results()) {
    result.texts.push_back({text.index(), text.score()});
  }
  return result;
}

absl::StatusOr<Classifications> ReadClassifications(
    const absl::StatusOr<v1::ClassifyResponse>& reply) {
  ABSL_RETURN_IF_ERROR(reply.status());
  Classifications result{.usage = UsageOf(*reply)};
  for (const v1::Classification& classification : reply->classifications()) {
    std::vector<LabelScore>& labels = result.labels.emplace_back();
    for (const v1::LabelScore& each : classification.labels()) {
      labels.push_back({each.label(), each.score()});
    }
  }
  return result;
}

}  // namespace

absl::StatusOr<Embeddings> Client::Embed(std::string_view model, std::vector<std::string> texts,
                                         const EmbedOptions& options) const {
  return Await<Embeddings>(
      [&](Callback<Embeddings> done) { Embed(model, std::move(texts), options, std::move(done)); });
}

void Client::Embed(std::string_view model, std::vector<std::string> texts,
                   const EmbedOptions& options, Callback<Embeddings> done) const {
  auto request = TextRequest<v1::EmbedRequest>(model, std::move(texts), options);
  request.set_normalize(options.normalize);
  if (options.prompt_name) request.set_prompt_name(*options.prompt_name);
  if (options.dimensions) request.set_dimensions(*options.dimensions);
  connection_->Start<v1::EmbedResponse>(
      "/octavo.v1.TextService/Embed", request, connection_->Deadline(options.timeout),
      [done = std::move(done)](const auto& reply) mutable { done(ReadEmbeddings(reply)); });
}

absl::StatusOr<Ranking> Client::Rerank(std::string_view model, std::string_view query,
                                       std::vector<std::string> texts,
                                       const RerankOptions& options) const {
  return Await<Ranking>([&](Callback<Ranking> done) {
    Rerank(model, query, std::move(texts), options, std::move(done));
  });
}

void Client::Rerank(std::string_view model, std::string_view query, std::vector<std::string> texts,
                    const RerankOptions& options, Callback<Ranking> done) const {
  auto request = TextRequest<v1::RerankRequest>(model, std::move(texts), options);
  request.set_query(query);
  request.set_raw_scores(options.raw_scores);
  if (options.top_n) request.set_top_n(*options.top_n);
  connection_->Start<v1::RerankResponse>(
      "/octavo.v1.TextService/Rerank", request, connection_->Deadline(options.timeout),
      [done = std::move(done)](const auto& reply) mutable { done(ReadRanking(reply)); });
}

absl::StatusOr<Classifications> Client::Classify(std::string_view model,
                                                 std::vector<std::string> texts,
                                                 const ClassifyOptions& options) const {
  return Await<Classifications>([&](Callback<Classifications> done) {
    Classify(model, std::move(texts), options, std::move(done));
  });
}

void Client::Classify(std::string_view model, std::vector<std::string> texts,
                      const ClassifyOptions& options, Callback<Classifications> done) const {
  auto request = TextRequest<v1::ClassifyRequest>(model, std::move(texts), options);
  request.set_raw_scores(options.raw_scores);
  request.mutable_text_pairs()->Assign(options.text_pairs.begin(), options.text_pairs.end());
  connection_->Start<v1::ClassifyResponse>(
      "/octavo.v1.TextService/Classify", request, connection_->Deadline(options.timeout),
      [done = std::move(done)](const auto& reply) mutable { done(ReadClassifications(reply)); });
}

}  // namespace octavo::client
