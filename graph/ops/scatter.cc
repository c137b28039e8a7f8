// ONNX's ScatterElements and ScatterND. Updates apply in order, so the last of a repeated index
// wins.

#include <algorithm>
#include <functional>
#include <memory>
#include <string>

#include "graph/ops/indices.h"
#include "graph/ops/operands.h"
#include "graph/ops/wrapping.h"
#include "kernels/cpu/copy.h"

namespace octavo {
namespace {

enum class Merge : uint8_t { kReplace, kAdd, kMul, kMax, kMin };

template <typename T>
T Merged(Merge merge, T old, T update) {
  if (merge == Merge::kAdd) return Wrapping<std::plus<>>()(old, update);
  if (merge == Merge::kMul) return Wrapping<std::multiplies<>>()(old, update);
  return merge == Merge::kMax ? std::max(old, update) : std::min(old, update);
}

void MergePiece(Merge merge, DataType type, const std::byte* updates, std::byte* data,
                int64_t bytes) {
  if (merge == Merge::kReplace) return cpu::CopyBytes(updates, data, bytes);
  VisitType(type, [&]<typename T>(T) {
    auto* values = reinterpret_cast<T*>(data);
    std::transform(values, values + bytes / sizeof(T), reinterpret_cast<const T*>(updates), values,
                   [&](T old, T update) { return Merged(merge, old, update); });
  });
}

// `parameter` is the indexer's axis, or its number of batch axes.
template <typename Indexer>
class ScatterOp final : public Op {
 public:
  ScatterOp(std::string_view name, int64_t parameter, Merge merge)
      : name_(name), parameter_(parameter), merge_(merge) {}

  std::string_view name() const override { return name_; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckSameType(inputs[0], inputs[2]));
    ABSL_ASSIGN_OR_RETURN(const Indexer indexer, Indexer::Create(inputs, parameter_));
    if (inputs[2].shape != indexer.selected_shape()) {
      return Invalid("'updates' has shape ", FormatShape(inputs[2].shape), " but must be ",
                     FormatShape(indexer.selected_shape()));
    }
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const Indexer indexer, Indexer::Create(args.inputs, parameter_));
    return Kernel{[indexer, merge = merge_, output = args.outputs[0]](const RunArgs& run) {
      std::copy_n(run.input(0), output.bytes(), run.output());
      return indexer.ForEach(run, [&](int64_t selected, int64_t data) {
        MergePiece(merge, output.type, run.input(2) + selected, run.output() + data,
                   indexer.piece_bytes());
      });
    }};
  }

 private:
  std::string_view name_;
  int64_t parameter_;
  Merge merge_;
};

absl::StatusOr<Merge> ReadMerge(Attributes& attributes) {
  const std::string reduction = attributes.String("reduction", "none");
  if (reduction == "none") return Merge::kReplace;
  if (reduction == "add") return Merge::kAdd;
  if (reduction == "mul") return Merge::kMul;
  if (reduction == "max") return Merge::kMax;
  if (reduction == "min") return Merge::kMin;
  return Invalid("attribute 'reduction' is '", reduction,
                 "' but must be 'none', 'add', 'mul', 'max' or 'min'");
}

}  // namespace

absl::Status LowerScatterElements(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const Merge merge, ReadMerge(lowering.attributes));
  return lowering.Emit(std::make_shared<ScatterOp<ElementIndexer>>(
      "ScatterElements", lowering.attributes.Int("axis", 0), merge));
}

absl::Status LowerScatter(Lowering& lowering) { return LowerScatterElements(lowering); }

absl::Status LowerScatterND(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const Merge merge, ReadMerge(lowering.attributes));
  return lowering.Emit(std::make_shared<ScatterOp<SliceIndexer>>("ScatterND", 0, merge));
}

}  // namespace octavo
