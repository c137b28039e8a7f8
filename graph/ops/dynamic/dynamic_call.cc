#include "graph/ops/dynamic/dynamic_call.h"

#include <iterator>
#include <memory>

#include "graph/ops/operands.h"

namespace octavo {
namespace {

class FunctionOp final : public DynamicOp {
 public:
  FunctionOp(std::string_view name, DynamicFunction function, std::vector<Graph> bodies)
      : name_(name), function_(std::move(function)), bodies_(std::move(bodies)) {}

  std::string_view name() const override { return name_; }
  std::span<const Graph> bodies() const override { return bodies_; }

  absl::StatusOr<Data> Run(Data inputs, DynamicContext& context) const override {
    DynamicCall call(std::move(inputs), context);
    return function_(call);
  }

 private:
  std::string_view name_;
  DynamicFunction function_;
  std::vector<Graph> bodies_;
};

}  // namespace

bool DynamicCall::has(size_t index) const {
  return index < inputs_.size() && !std::holds_alternative<std::monostate>(inputs_[index]);
}

absl::StatusOr<Tensor> DynamicCall::TakeTensor(size_t index, std::string_view role) {
  if (!has(index)) return Invalid("'", role, "' is required");
  if (auto* tensor = std::get_if<Tensor>(&inputs_[index])) return std::move(*tensor);
  return Invalid("'", role, "' is a sequence but must be a tensor");
}

absl::StatusOr<Sequence> DynamicCall::TakeSequence(size_t index) {
  if (auto* sequence = std::get_if<Sequence>(&inputs_[index])) return std::move(*sequence);
  return Invalid("input ", index, " is a tensor but must be a sequence");
}

Data DynamicCall::TakeRange(size_t begin, size_t end) {
  return {std::make_move_iterator(inputs_.data() + begin),
          std::make_move_iterator(inputs_.data() + end)};
}

absl::StatusOr<int64_t> DynamicCall::TakeInt(size_t index, std::string_view role, int64_t omitted) {
  if (!has(index)) return omitted;
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor, TakeTensor(index, role));
  ABSL_RETURN_IF_ERROR(CheckIndexType(tensor.info(), role));
  if (tensor.count() == 1) return tensor.ToInts().front();
  return Invalid("'", role, "' has ", tensor.count(), " values but must have one");
}

absl::StatusOr<float> DynamicCall::TakeFloat(size_t index, std::string_view role, float omitted) {
  if (!has(index)) return omitted;
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor, TakeTensor(index, role));
  if (tensor.type() == DataType::kFloat32 && tensor.count() == 1) return *tensor.data<float>();
  return Invalid("'", role, "' is ", FormatInfo(tensor.info()), " but must be one float32");
}

OpPtr MakeDynamicOp(std::string_view name, DynamicFunction function, std::vector<Graph> bodies) {
  return std::make_shared<FunctionOp>(name, std::move(function), std::move(bodies));
}

}  // namespace octavo
