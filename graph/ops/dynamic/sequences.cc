// ONNX's operators on sequences of tensors.

#include <algorithm>

#include "graph/ops/dynamic/slices.h"
#include "graph/ops/operands.h"
#include "graph/type_code.h"

namespace octavo {
namespace {

// From 0 to `last`, which is also the default. A negative one counts from the sequence's end.
absl::StatusOr<int64_t> TakePosition(DynamicCall& call, size_t index, const Sequence& sequence,
                                     int64_t last) {
  ABSL_ASSIGN_OR_RETURN(const int64_t position, call.TakeInt(index, "position", last));
  if (position < -sequence.size() || position > last) {
    return Invalid("position ", position, " is out of range for a sequence of ", sequence.size());
  }
  return position < 0 ? position + sequence.size() : position;
}

absl::StatusOr<Sequence> ConstructSequence(DynamicCall& call) {
  Sequence sequence(DataType::kFloat32);
  for (size_t i = 0; i < call.input_count(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, call.TakeTensor(i, "inputs"));
    if (i == 0) sequence = Sequence(tensor.type());
    ABSL_RETURN_IF_ERROR(sequence.Append(std::move(tensor), call.context()));
  }
  return sequence;
}

absl::StatusOr<Sequence> InsertItem(DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(Sequence sequence, call.TakeSequence(0));
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, call.TakeTensor(1, "tensor"));
  ABSL_ASSIGN_OR_RETURN(const int64_t position, TakePosition(call, 2, sequence, sequence.size()));
  ABSL_RETURN_IF_ERROR(sequence.Insert(position, std::move(tensor), call.context()));
  return sequence;
}

absl::StatusOr<Sequence> EraseItem(DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(Sequence sequence, call.TakeSequence(0));
  ABSL_ASSIGN_OR_RETURN(const int64_t position,
                        TakePosition(call, 1, sequence, sequence.size() - 1));
  ABSL_RETURN_IF_ERROR(sequence.Erase(position, call.context()));
  return sequence;
}

absl::StatusOr<Tensor> ReadItem(DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(const Sequence sequence, call.TakeSequence(0));
  ABSL_ASSIGN_OR_RETURN(const int64_t position,
                        TakePosition(call, 1, sequence, sequence.size() - 1));
  return sequence.items()[position];
}

absl::StatusOr<Tensor> CountItems(DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(const Sequence sequence, call.TakeSequence(0));
  return call.MakeScalar(sequence.size());
}

// The size of each part, from one size for all or from a list.
absl::StatusOr<std::span<int64_t>> PartSizes(const Tensor& split, int64_t total,
                                             DynamicCall& call) {
  ABSL_RETURN_IF_ERROR(CheckIndexType(split.info(), "split"));
  if (split.shape().size() > 1) {
    return Invalid("'split' has shape ", FormatShape(split.shape()), " but must be a list");
  }
  const auto at = [&](int64_t i) -> int64_t {
    return split.type() == DataType::kInt64 ? split.data<int64_t>()[i] : split.data<int32_t>()[i];
  };
  const bool is_list = !split.shape().empty();
  if (!is_list && at(0) < 1) return Invalid("'split' is ", at(0), " but must be positive");
  const int64_t count = is_list ? split.count() : CeilDiv(total, std::min(at(0), total + 1));
  ABSL_ASSIGN_OR_RETURN(const std::span<int64_t> sizes, call.Scratch<int64_t>(count));
  int64_t left = total;
  for (int64_t i = 0; i < count && left >= 0; ++i) {
    sizes[i] = is_list ? at(i) : std::min(at(0), left);
    left = sizes[i] < 0 ? -1 : left - sizes[i];
  }
  if (left == 0) return sizes;
  return Invalid("the sizes in 'split' must be 0 or more, and add up to the axis's ", total);
}

absl::StatusOr<Sequence> SplitIntoItems(DynamicCall& call, int64_t stated_axis, bool keeps_axis) {
  ABSL_ASSIGN_OR_RETURN(const Tensor input, call.TakeTensor(0, "input"));
  ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(stated_axis, input.shape().size()));
  ABSL_ASSIGN_OR_RETURN(const Tensor split,
                        call.has(1) ? call.TakeTensor(1, "split") : call.MakeScalar(int64_t{1}));
  ABSL_ASSIGN_OR_RETURN(const std::span<int64_t> sizes,
                        PartSizes(split, input.shape()[axis], call));
  // The specification ignores keepdims once 'split' is given, but PyTorch's unbind gives a 1.
  keeps_axis |= !split.shape().empty() || split.ToInts().front() != 1;
  Sequence parts(input.type());
  int64_t first = 0;
  for (const int64_t size : sizes) {
    ABSL_ASSIGN_OR_RETURN(Tensor part, keeps_axis ? CopyRange(input, axis, first, size, call)
                                                  : CopySlice(input, axis, first, call));
    ABSL_RETURN_IF_ERROR(parts.Append(std::move(part), call.context()));
    first += size;
  }
  return parts;
}

template <typename Function>
absl::Status EmitSequenceOp(Lowering& lowering, std::string_view name, Function function) {
  return lowering.Emit(
      MakeDynamicOp(name, [=](DynamicCall& call) { return OneResult(function(call)); }));
}

}  // namespace

absl::Status LowerSequenceEmpty(Lowering& lowering) {
  const absl::StatusOr<DataType> type =
      TypeFromCode(lowering.attributes.Int("dtype", TypeCode(DataType::kFloat32)));
  ABSL_RETURN_IF_ERROR(WithContext(type.status(), "attribute 'dtype'"));
  return EmitSequenceOp(lowering, "SequenceEmpty", [type = *type](DynamicCall& /*call*/) {
    return absl::StatusOr<Sequence>(Sequence(type));
  });
}

absl::Status LowerSequenceConstruct(Lowering& lowering) {
  return EmitSequenceOp(lowering, "SequenceConstruct", ConstructSequence);
}

absl::Status LowerSequenceInsert(Lowering& lowering) {
  return EmitSequenceOp(lowering, "SequenceInsert", InsertItem);
}

absl::Status LowerSequenceErase(Lowering& lowering) {
  return EmitSequenceOp(lowering, "SequenceErase", EraseItem);
}

absl::Status LowerSequenceAt(Lowering& lowering) {
  return EmitSequenceOp(lowering, "SequenceAt", ReadItem);
}

absl::Status LowerSequenceLength(Lowering& lowering) {
  return EmitSequenceOp(lowering, "SequenceLength", CountItems);
}

absl::Status LowerSplitToSequence(Lowering& lowering) {
  const int64_t axis = lowering.attributes.Int("axis", 0);
  const bool keeps_axis = lowering.attributes.Flag("keepdims", true);
  return EmitSequenceOp(lowering, "SplitToSequence",
                        [=](DynamicCall& call) { return SplitIntoItems(call, axis, keeps_axis); });
}

absl::Status LowerConcatFromSequence(Lowering& lowering) {
  const auto axis = lowering.attributes.Find<int64_t>("axis");
  if (!axis) return Invalid("attribute 'axis' is required");
  const JoinRule rule{*axis, lowering.attributes.Flag("new_axis")};
  return EmitSequenceOp(lowering, "ConcatFromSequence",
                        [rule](DynamicCall& call) -> absl::StatusOr<Tensor> {
                          ABSL_ASSIGN_OR_RETURN(const Sequence parts, call.TakeSequence(0));
                          return Join(parts, rule, call);
                        });
}

}  // namespace octavo
