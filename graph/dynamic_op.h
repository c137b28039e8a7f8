// Operators whose results cannot be sized before they run, such as NonZero, and those that run
// graphs or work on sequences. Each runs for one request at a time, between two stages of a
// program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/op.h"
#include "graph/sequence.h"
#include "kernels/tensor.h"

namespace octavo {

// std::monostate is an omitted input. Tensors own their bytes, and are aligned for their type.
using Datum = std::variant<std::monostate, Tensor, Sequence>;

// The request that a DynamicOp runs for.
class DynamicContext {
 public:
  virtual ~DynamicContext() = default;

  // Checks the shape, and the request's limit of memory, first. The bytes count until they are
  // freed.
  virtual absl::StatusOr<Tensor> Allocate(TensorInfo info) = 0;
  // Runs DynamicOp::bodies()[index] on one datum for each of its inputs.
  virtual absl::StatusOr<std::vector<Datum>> RunBody(size_t index, std::vector<Datum> inputs) = 0;
  // See Stop::Check.
  virtual absl::Status CheckStop() const = 0;
  virtual int64_t max_iterations() const = 0;
};

class DynamicOp : public Op {
 public:
  // A body is closed: what it reads from an outer scope is a constant of its own, or a further
  // input of both it and the node. Its ports' types and shapes are not checked.
  virtual std::span<const Graph> bodies() const { return {}; }

  // Whether its results are drawn at random.
  virtual bool is_random() const { return false; }

  // Checks its inputs, as Infer would. May keep or change them, and give more results than are
  // named.
  virtual absl::StatusOr<std::vector<Datum>> Run(std::vector<Datum> inputs,
                                                 DynamicContext& context) const = 0;

  absl::StatusOr<TensorInfos> Infer(const Operands& /*inputs*/) const final {
    return absl::InternalError("its results have no shape before it runs");
  }
};

}  // namespace octavo
