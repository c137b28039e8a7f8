#include "graph/onnx/import.h"

#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <limits>
#include <new>

#include "graph/onnx/graph_reader.h"
#include "graph/onnx/problems.h"
#include "graph/onnx/tensors.h"
#include "kernels/memory_budget.h"

namespace octavo {
namespace {

constexpr uintmax_t kMaxModelBytes = std::numeric_limits<int>::max();
constexpr int kReadBlockBytes = 1 << 16;

absl::Status CheckSize(uintmax_t bytes) {
  if (bytes == 0) return Invalid("not an ONNX model: it is empty");
  if (bytes <= kMaxModelBytes) return absl::OkStatus();
  return Invalid("the model has ", bytes, " bytes; above ", kMaxModelBytes,
                 " its weights must be saved as external data");
}

// Names what people most often have in place of a model, from its first bytes.
absl::Status NotAModel(std::string_view start) {
  std::string_view cause = "it is cut short, corrupt or in another format";
  if (start.starts_with("version https://git-lfs"))
    cause = "it is a Git LFS pointer; run `git lfs pull`";
  if (start.starts_with("PK")) cause = "it is a zip archive, such as a PyTorch checkpoint";
  if (start.starts_with("\x1f\x8b")) cause = "it is compressed with gzip";
  if (start.starts_with("<")) cause = "it is a web page";
  return Invalid("not an ONNX model: ", cause);
}

// With its initializer gone, such an input is an ordinary one.
absl::StatusOr<std::map<std::string, Tensor>> TakeDefaults(onnx::GraphProto& graph,
                                                           const std::set<std::string>& names,
                                                           onnx_import::ExternalData& external) {
  std::map<std::string, Tensor> defaults;
  auto& initializers = *graph.mutable_initializer();
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!names.contains(input.name())) continue;
    const auto found = std::find_if(initializers.begin(), initializers.end(),
                                    [&](const auto& each) { return each.name() == input.name(); });
    if (found == initializers.end()) continue;
    const absl::StatusOr<Tensor> tensor = onnx_import::TakeTensor(*found, external);
    ABSL_RETURN_IF_ERROR(WithContext(tensor.status(), onnx_import::Label("tensor", input.name())));
    defaults[input.name()] = *tensor;
    initializers.erase(found);
  }
  return defaults;
}

absl::StatusOr<ImportedModel> Import(google::protobuf::io::ZeroCopyInputStream& stream,
                                     const std::filesystem::path& path,
                                     const ImportOptions& options) try {
  const WeightsScope weights;
  std::string start;
  const void* block = nullptr;
  if (int size = 0; stream.Next(&block, &size)) {
    start.assign(static_cast<const char*>(block), std::min(size, 32));
    stream.BackUp(size);
  }
  onnx::ModelProto model;
  if (!model.ParseFromZeroCopyStream(&stream) || !model.has_graph()) return NotAModel(start);
  onnx_import::ExternalData external(path, options.before_reading);
  ImportedModel result;
  ABSL_ASSIGN_OR_RETURN(result.defaults,
                        TakeDefaults(*model.mutable_graph(), options.optional_inputs, external));
  ABSL_ASSIGN_OR_RETURN(result.graph, onnx_import::TakeGraph(model, std::move(external)));
  return result;
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

}  // namespace

absl::StatusOr<Graph> ImportOnnxFile(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(ImportedModel model, ImportOnnxModel(path, {}));
  return std::move(model.graph);
}

absl::StatusOr<ImportedModel> ImportOnnxModel(const std::filesystem::path& path,
                                              const ImportOptions& options) {
  if (options.before_reading) {
    ABSL_RETURN_IF_ERROR(options.before_reading(path));
  }
  const std::string context = absl::StrCat("cannot read ", path.filename().string());
  std::error_code error;
  // Fails for anything but a regular file, so a pipe never blocks the load.
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), context);
  ABSL_RETURN_IF_ERROR(CheckSize(bytes));
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, context);
  google::protobuf::io::IstreamInputStream stream(&file, kReadBlockBytes);
  return Import(stream, path, options);
}

absl::StatusOr<Graph> ImportOnnxBytes(std::string_view bytes) {
  ABSL_RETURN_IF_ERROR(CheckSize(bytes.size()));
  google::protobuf::io::ArrayInputStream stream(bytes.data(), static_cast<int>(bytes.size()));
  ABSL_ASSIGN_OR_RETURN(ImportedModel model, Import(stream, {}, {}));
  return std::move(model.graph);
}

}  // namespace octavo
