// Where a repository finds its models. Calls of ReadModel may overlap any others. It passes back
// only names that ListModels gave, so a name from a request never reaches a store.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "server/core/observer.h"

namespace octavo {

// An entry of config.pbtxt's `input` or `output`, not yet checked against the model.
struct TensorConfig {
  std::string name;
  // As TypeName gives it. Here and in `dims`, empty is whatever the model has.
  std::string type;
  Shape dims;
  std::optional<Shape> reshape;
  bool optional = false;
  // Such as "FORMAT_NCHW".
  std::string format;
  // Names an output's classes. It is in the model's folder.
  std::string label_file;

  bool operator==(const TensorConfig&) const = default;
};

struct TensorLists {
  std::vector<TensorConfig> inputs;
  std::vector<TensorConfig> outputs;
  // Whether their shapes leave out a first axis of any size.
  bool batch_axis = false;

  bool operator==(const TensorLists&) const = default;
};

struct ModelConfig {
  // As in Triton: the most rows, along the first axis, in a request and in a batch. With 0,
  // requests of any size run singly.
  std::optional<int64_t> max_batch_size;
  Clock::duration queue_delay{};
  // Of the versions listed here, or of all if none is, the newest `max_versions` that load serve.
  std::vector<int64_t> versions;
  size_t max_versions = std::numeric_limits<size_t>::max();
  std::string file_name = "model.onnx";
  bool quantize = false;
  // For a text model, in place of its own: "mean", "cls" or "last".
  std::string pooling;
  TensorLists tensors;
  // Settings that have no effect: Triton's, and those that it lacks too.
  std::set<std::string> ignored;
  std::set<std::string> unknown;

  bool operator==(const ModelConfig&) const = default;
};

// Stands for a model as a whole, if it has no version to blame.
inline constexpr int64_t kNoVersion = -1;

// For each version, a text that changes whenever its files do, or else why it has nothing to load.
// UNAVAILABLE means that its files may well be there.
using StoredVersions = std::map<int64_t, absl::StatusOr<std::string>>;

class TextModel;

// Null for a model with no tokenizer. One whose text side fails still takes tensors.
using TextSide = absl::StatusOr<std::shared_ptr<const TextModel>>;
using ClassLabels = absl::StatusOr<std::vector<std::string>>;

struct StoredModel {
  Graph graph;
  // For those of the configuration's optional inputs that have one.
  std::map<std::string, Tensor> defaults;
  // For the outputs that have a label file.
  std::map<std::string, ClassLabels> labels;
  TextSide text = nullptr;
};

class ModelStore {
 public:
  // Hears the size of all files so far, before each is read. It may block.
  using SizeHook = absl::FunctionRef<void(uint64_t bytes)>;

  virtual ~ModelStore() = default;

  // Sorted.
  virtual absl::StatusOr<std::vector<std::string>> ListModels() = 0;
  virtual absl::StatusOr<ModelConfig> ReadConfig(const std::string& model) = 0;
  virtual absl::StatusOr<StoredVersions> ListVersions(const std::string& model,
                                                      const ModelConfig& config) = 0;
  // ABORTED means that its files are not ready yet.
  virtual absl::StatusOr<StoredModel> ReadModel(const std::string& model, int64_t version,
                                                const ModelConfig& config, SizeHook on_size) = 0;
};

}  // namespace octavo
