#include "server/embedded/embedded_store.h"

#include <span>

#include "absl/strings/ascii.h"
#include "graph/onnx/import.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

constexpr unsigned char kModel[] = {
#include "digits.onnx.inc"
};
constexpr unsigned char kRequest[] = {
#include "request.json.inc"
};

std::string_view Characters(std::span<const unsigned char> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class EmbeddedStore final : public ModelStore {
 public:
  absl::StatusOr<std::vector<std::string>> ListModels() override {
    return std::vector<std::string>{"digits"};
  }
  absl::StatusOr<ModelConfig> ReadConfig(const std::string&) override { return ModelConfig(); }
  absl::StatusOr<StoredVersions> ListVersions(const std::string&, const ModelConfig&) override {
    return StoredVersions{{1, std::string("embedded")}};
  }
  absl::StatusOr<StoredModel> ReadModel(const std::string&, int64_t, const ModelConfig&,
                                        SizeHook) override {
    ABSL_ASSIGN_OR_RETURN(Graph graph, ImportOnnxBytes(Characters(kModel)));
    return StoredModel{std::move(graph)};
  }
};

}  // namespace

std::unique_ptr<ModelStore> NewEmbeddedStore() { return std::make_unique<EmbeddedStore>(); }

std::string_view EmbeddedSampleRequest() {
  return absl::StripAsciiWhitespace(Characters(kRequest));
}

}  // namespace octavo
