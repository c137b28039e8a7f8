// ONNX's NonZero, Compress and Unique.

#include <algorithm>
#include <numeric>
#include <optional>

#include "graph/ops/dynamic/slices.h"
#include "graph/ops/operands.h"
#include "graph/ops/sorting.h"

namespace octavo {
namespace {

// In row-major order.
absl::StatusOr<std::span<int64_t>> NonZeroPositions(const Tensor& tensor, DynamicCall& call) {
  return VisitType(tensor.type(), [&]<typename T>(T zero) -> absl::StatusOr<std::span<int64_t>> {
    const std::span<const T> values = tensor.values<T>();
    const int64_t found = std::ssize(values) - std::count(values.begin(), values.end(), zero);
    absl::StatusOr<std::span<int64_t>> positions = call.Scratch<int64_t>(found);
    for (int64_t i = 0, next = 0; positions.ok() && next < found; ++i) {
      if (values[i] != zero) (*positions)[next++] = i;
    }
    return positions;
  });
}

absl::StatusOr<Tensor> FindNonZero(DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(const Tensor input, call.TakeTensor(0, "X"));
  ABSL_ASSIGN_OR_RETURN(const std::span<int64_t> positions, NonZeroPositions(input, call));
  const int64_t rank = std::ssize(input.shape());
  const int64_t found = std::ssize(positions);
  ABSL_ASSIGN_OR_RETURN(Tensor result, call.context().Allocate({DataType::kInt64, {rank, found}}));
  for (int64_t i = 0; i < found; ++i) {
    if (!call.pacer().Allows(rank)) return call.Stopped();
    for (int64_t axis = rank - 1, rest = positions[i]; axis >= 0; --axis) {
      result.mutable_data<int64_t>()[axis * found + i] = rest % input.shape()[axis];
      rest /= input.shape()[axis];
    }
  }
  return result;
}

struct AlongAxis {
  Tensor tensor;
  int axis = 0;
};

// Input 0, which is flattened if no axis is stated.
absl::StatusOr<AlongAxis> TakeAlongAxis(DynamicCall& call, std::optional<int64_t> stated) {
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, call.TakeTensor(0, "input"));
  if (!stated) return AlongAxis{tensor.Reshaped({tensor.count()})};
  ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(*stated, tensor.shape().size()));
  return AlongAxis{std::move(tensor), axis};
}

absl::StatusOr<Tensor> KeepChosen(DynamicCall& call, std::optional<int64_t> stated_axis) {
  ABSL_ASSIGN_OR_RETURN(const AlongAxis input, TakeAlongAxis(call, stated_axis));
  ABSL_ASSIGN_OR_RETURN(const Tensor condition, call.TakeTensor(1, "condition"));
  if (condition.type() != DataType::kBool || condition.shape().size() != 1) {
    return Invalid("'condition' is ", FormatInfo(condition.info()), " but must be a list of bools");
  }
  ABSL_ASSIGN_OR_RETURN(const std::span<int64_t> positions, NonZeroPositions(condition, call));
  const int64_t size = input.tensor.shape()[input.axis];
  if (!positions.empty() && positions.back() >= size) {
    return Invalid("'condition' chooses position ", positions.back(), " of only ", size);
  }
  return CopyPositions(input.tensor, input.axis, positions, call);
}

// The slices of a tensor along an axis, as rows of sort keys.
struct KeyRows {
  std::span<uint64_t> keys;
  int64_t width;

  std::strong_ordering Compare(int64_t a, int64_t b) const {
    const uint64_t* left = keys.data() + a * width;
    const uint64_t* right = keys.data() + b * width;
    return std::lexicographical_compare_three_way(left, left + width, right, right + width);
  }
};

absl::StatusOr<KeyRows> MakeKeyRows(const AlongAxis& input, DynamicCall& call) {
  const AxisSplit split(input.tensor.shape(), input.axis);
  KeyRows rows{.width = split.outer * split.inner};
  ABSL_ASSIGN_OR_RETURN(rows.keys, call.Scratch<uint64_t>(input.tensor.count()));
  if (rows.keys.empty()) return rows;
  VisitType(input.tensor.type(), [&]<typename T>(T) {
    const T* from = input.tensor.data<T>();
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      for (int64_t row = 0; row < split.size; ++row, from += split.inner) {
        std::transform(from, from + split.inner, &rows.keys[row * rows.width + outer * split.inner],
                       SortKey<T>);
      }
    }
  });
  return rows;
}

absl::StatusOr<Data> FindUnique(DynamicCall& call, std::optional<int64_t> stated_axis,
                                bool sorted) {
  ABSL_ASSIGN_OR_RETURN(const AlongAxis input, TakeAlongAxis(call, stated_axis));
  const int64_t size = input.tensor.shape()[input.axis];
  ABSL_ASSIGN_OR_RETURN(const KeyRows rows, MakeKeyRows(input, call));
  ABSL_ASSIGN_OR_RETURN(const std::span<int64_t> order, call.Scratch<int64_t>(size));
  std::iota(order.begin(), order.end(), 0);
  const auto precedes = [&](int64_t a, int64_t b) {
    const std::strong_ordering ordering = rows.Compare(a, b);
    return std::is_eq(ordering) ? a < b : std::is_lt(ordering);
  };
  if (!SortFirst(order, size, precedes, rows.width, call.pacer())) return call.Stopped();

  // The first slice that equals each.
  ABSL_ASSIGN_OR_RETURN(const std::span<int64_t> leaders, call.Scratch<int64_t>(size));
  int64_t distinct = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (!call.pacer().Allows(rows.width)) return call.Stopped();
    const bool is_new = i == 0 || std::is_neq(rows.Compare(order[i - 1], order[i]));
    leaders[order[i]] = is_new ? order[i] : leaders[order[i - 1]];
    distinct += is_new ? 1 : 0;
  }

  DynamicContext& context = call.context();
  ABSL_ASSIGN_OR_RETURN(Tensor firsts, context.Allocate({DataType::kInt64, {distinct}}));
  ABSL_ASSIGN_OR_RETURN(Tensor inverse, context.Allocate({DataType::kInt64, {size}}));
  ABSL_ASSIGN_OR_RETURN(Tensor counts, context.Allocate({DataType::kInt64, {distinct}}));
  std::fill_n(counts.mutable_data<int64_t>(), distinct, 0);
  auto* groups = inverse.mutable_data<int64_t>();
  // In either order, a leader comes before its equals.
  for (int64_t i = 0, next = 0; i < size; ++i) {
    if (!call.pacer().Allows(1)) return call.Stopped();
    const int64_t row = sorted ? order[i] : i;
    if (leaders[row] == row) firsts.mutable_data<int64_t>()[next] = row;
    groups[row] = leaders[row] == row ? next++ : groups[leaders[row]];
    ++counts.mutable_data<int64_t>()[groups[row]];
  }
  ABSL_ASSIGN_OR_RETURN(Tensor values,
                        CopyPositions(input.tensor, input.axis, firsts.values<int64_t>(), call));
  return Data{std::move(values), std::move(firsts), std::move(inverse), std::move(counts)};
}

}  // namespace

absl::Status LowerNonZero(Lowering& lowering) {
  return lowering.Emit(
      MakeDynamicOp("NonZero", [](DynamicCall& call) { return OneResult(FindNonZero(call)); }));
}

absl::Status LowerCompress(Lowering& lowering) {
  const auto axis = lowering.attributes.Find<int64_t>("axis");
  return lowering.Emit(MakeDynamicOp(
      "Compress", [=](DynamicCall& call) { return OneResult(KeepChosen(call, axis)); }));
}

absl::Status LowerUnique(Lowering& lowering) {
  const auto axis = lowering.attributes.Find<int64_t>("axis");
  const bool sorted = lowering.attributes.Flag("sorted", true);
  return lowering.Emit(
      MakeDynamicOp("Unique", [=](DynamicCall& call) { return FindUnique(call, axis, sorted); }));
}

}  // namespace octavo
