#include "graph/ops/gather.h"

#include <memory>

#include "graph/ops/indices.h"
#include "graph/ops/operands.h"
#include "kernels/cpu/copy.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

// GatherElements or GatherND. `parameter` is the indexer's axis, or its number of batch axes.
template <typename Indexer>
class IndexedGatherOp final : public Op {
 public:
  IndexedGatherOp(std::string_view name, int64_t parameter) : name_(name), parameter_(parameter) {}

  std::string_view name() const override { return name_; }
  OpTraits traits() const override { return {.selects_elements = true}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const Indexer indexer, Indexer::Create(inputs, parameter_));
    return TensorInfos{{inputs[0].type, indexer.selected_shape()}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const Indexer indexer, Indexer::Create(args.inputs, parameter_));
    return Kernel{[indexer](const RunArgs& run) {
      return indexer.ForEach(run, [&](int64_t selected, int64_t data) {
        cpu::CopyBytes(run.input(0) + data, run.output() + selected, indexer.piece_bytes());
      });
    }};
  }

 private:
  std::string_view name_;
  int64_t parameter_;
};

}  // namespace

absl::StatusOr<TensorInfos> GatherOp::Infer(const Operands& inputs) const {
  ABSL_RETURN_IF_ERROR(CheckIndexType(inputs[1], "indices"));
  ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, inputs[0].rank()));
  Shape shape = inputs[0].shape;
  shape.insert(shape.erase(shape.begin() + axis), inputs[1].shape.begin(), inputs[1].shape.end());
  return TensorInfos{{inputs[0].type, std::move(shape)}};
}

absl::StatusOr<Kernel> GatherOp::Compile(const CompileArgs& args) const {
  const AxisSplit data(args.inputs[0].shape, StoredAxisOf(args, axis_));
  const IndexReader indices(args.inputs[1]);
  const int64_t count = args.inputs[1].count();
  const int64_t bytes = data.inner * ElementBytes(args.inputs[0]);
  const auto gather = [=](const RunArgs& run) -> absl::Status {
    ABSL_RETURN_IF_ERROR(indices.Check(run, {&data.size, 1}));
    const int64_t grain = CeilDiv(cpu::kElementsPerThread, data.inner);
    ParallelFor(data.outer * count, grain, [&](int64_t begin, int64_t end) {
      const std::byte* table = run.input(0) + begin / count * data.size * bytes;
      for (int64_t piece = begin, position = begin % count; piece < end; ++piece) {
        cpu::CopyBytes(table + indices.Resolve(run, position, data.size) * bytes,
                       run.output() + piece * bytes, bytes);
        if (++position < count) continue;
        position = 0;
        table += data.size * bytes;
      }
    });
    return absl::OkStatus();
  };
  return Kernel{.run = gather, .implementation = "copy"};
}

absl::Status LowerGather(Lowering& lowering) {
  return lowering.Emit(std::make_shared<GatherOp>(lowering.attributes.Int("axis", 0)));
}

absl::Status LowerGatherElements(Lowering& lowering) {
  return lowering.Emit(std::make_shared<IndexedGatherOp<ElementIndexer>>(
      "GatherElements", lowering.attributes.Int("axis", 0)));
}

absl::Status LowerGatherND(Lowering& lowering) {
  return lowering.Emit(std::make_shared<IndexedGatherOp<SliceIndexer>>(
      "GatherND", lowering.attributes.Int("batch_dims", 0)));
}

}  // namespace octavo
