// A model's inputs and outputs as clients see them: those of its file, as its configuration
// narrows, reshapes and orders them. Immutable once made.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "server/core/model_store.h"

namespace octavo {

struct ServedTensor {
  Port port;
  // Among the program's inputs or outputs.
  size_t index = 0;
  // Its shape in the model, if that is another. The nth -1 stands for the nth -1 of the port's.
  std::optional<Shape> reshape;
  // Makes an input optional.
  std::optional<Tensor> default_value;
  std::string format;
  // An output that is not is left out of the metadata, and of replies that do not ask for it.
  bool listed = true;
  // Of an output's classes.
  ClassLabels labels = std::vector<std::string>();

  // Checks the shape of a request's input, and gives it that of the model. Copies no bytes.
  absl::StatusOr<Tensor> ToModel(Tensor input) const;
  // The shape in a reply of an output that the model gave as `shape`.
  absl::StatusOr<Shape> ToClient(const Shape& shape) const;
};

struct Signature {
  // An entry of `lists` that contradicts the model is set aside, with a line in `warnings`. If it
  // has a reshape, on which the shapes of answers depend, it is an error.
  static absl::StatusOr<Signature> Create(std::span<const Port> inputs,
                                          std::span<const Port> outputs,
                                          const TensorLists& lists = {},
                                          const std::map<std::string, Tensor>& defaults = {});

  // One for each of the program's, with those of the configuration first.
  std::vector<ServedTensor> inputs;
  std::vector<ServedTensor> outputs;
  std::vector<std::string> warnings;
  // Takes texts in place of those inputs.
  TextSide text = nullptr;
};

}  // namespace octavo
