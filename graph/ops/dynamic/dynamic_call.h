// Makes a DynamicOp of a function, which reads its inputs through checks that name them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/dynamic_op.h"
#include "kernels/stop_pacer.h"

namespace octavo {

using Data = std::vector<Datum>;

// One run of an operator, for one request.
class DynamicCall final : private Stop {
 public:
  DynamicCall(Data inputs, DynamicContext& context)
      : inputs_(std::move(inputs)), context_(context) {}
  DynamicCall(const DynamicCall&) = delete;

  DynamicContext& context() { return context_; }
  // Once it has refused, return Stopped().
  StopPacer& pacer() { return pacer_; }
  absl::Status Stopped() const { return Check(); }

  size_t input_count() const { return inputs_.size(); }
  bool has(size_t index) const;

  // Each input can be taken once.
  absl::StatusOr<Tensor> TakeTensor(size_t index, std::string_view role);
  absl::StatusOr<Sequence> TakeSequence(size_t index);
  Data TakeRange(size_t begin, size_t end);
  // Of a tensor with one element, whatever its rank.
  absl::StatusOr<int64_t> TakeInt(size_t index, std::string_view role, int64_t omitted);
  absl::StatusOr<float> TakeFloat(size_t index, std::string_view role, float omitted);

  template <typename T>
  absl::StatusOr<Tensor> MakeScalar(T value) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, context_.Allocate({TypeOf<T>(), {}}));
    *tensor.mutable_data<T>() = value;
    return tensor;
  }

  // Uninitialized working memory that lasts as long as the call.
  template <typename T>
  absl::StatusOr<std::span<T>> Scratch(int64_t count) {
    ABSL_ASSIGN_OR_RETURN(Tensor memory, context_.Allocate({DataType::kUint8, {count, sizeof(T)}}));
    return std::span(scratch_.emplace_back(std::move(memory)).template mutable_data<T>(), count);
  }

 private:
  absl::Status Check() const override { return context_.CheckStop(); }

  Data inputs_;
  DynamicContext& context_;
  StopPacer pacer_{this};
  std::vector<Tensor> scratch_;
};

// The one result of a step that may have failed.
template <typename T>
absl::StatusOr<Data> OneResult(absl::StatusOr<T> result) {
  if (!result.ok()) return result.status();
  Data data;
  data.emplace_back(*std::move(result));
  return data;
}

using DynamicFunction = std::function<absl::StatusOr<Data>(DynamicCall&)>;

// `name` must be a literal.
OpPtr MakeDynamicOp(std::string_view name, DynamicFunction function,
                    std::vector<Graph> bodies = {});

}  // namespace octavo
