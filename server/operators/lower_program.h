// Operations and programs of the operator API, as graphs.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "octavo/v1/operator_service.pb.h"
#include "server/transport/tensor_limits.h"

namespace octavo {

// Such as "UniformQuantizedDot". Empty if the operation names none.
std::string_view OperatorName(const v1::Operation& operation);

// The tensors of an inline call that are expected to differ from call to call: its activations.
// Calls that are equal in everything else share a program.
struct Activations {
  std::vector<const v1::Tensor*> messages;
  // Views of the same.
  std::vector<Tensor> tensors;
};
absl::StatusOr<Activations> FindActivations(const v1::Operation& operation,
                                            const TensorLimits& limits);

// The graph takes the activations as inputs, in order and at any size, and gives every output.
absl::StatusOr<Graph> LowerOperation(const v1::Operation& operation,
                                     const Activations& activations);

// `max_operations` also bounds the inputs and the outputs, at four for each operation.
absl::StatusOr<Graph> LowerProgram(const v1::Program& program, int max_operations);

}  // namespace octavo
