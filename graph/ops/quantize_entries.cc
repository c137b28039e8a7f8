#include "graph/ops/quantize_entries.h"

#include <algorithm>
#include <memory>

#include "graph/ops/float_checks.h"
#include "graph/ops/operands.h"
#include "kernels/cpu/quantize_by_range.h"

namespace octavo {
namespace {

class QuantizeEntriesOp final : public Op {
 public:
  explicit QuantizeEntriesOp(QuantizedEntry entry) : by_row_(entry == QuantizedEntry::kRow) {}

  std::string_view name() const override { return by_row_ ? "QuantizeRows" : "QuantizeImages"; }
  OpTraits traits() const override {
    return {.layout = by_row_ ? Layout::kPlain : Layout::kChannelsLast};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    Shape entries = inputs[0].shape;
    const size_t least_rank = by_row_ ? 1 : 3;
    if (entries.size() < least_rank) {
      return Invalid("input ", FormatShape(entries), " must have rank ", least_rank, " or more");
    }
    std::fill(by_row_ ? entries.end() - 1 : entries.begin() + 1, entries.end(), 1);
    return TensorInfos{{DataType::kUint8, inputs[0].shape},
                       {DataType::kFloat32, entries},
                       {DataType::kUint8, entries}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const int64_t rows = args.outputs[1].count();
    return InfallibleKernel(
        [rows, size = args.inputs[0].count() / rows](const RunArgs& run) {
          cpu::QuantizeRows(run.input<float>(0), rows, size,
                            {run.output<uint8_t>(0), run.output<float>(1), run.output<uint8_t>(2)});
        },
        "vector");
  }

 private:
  bool by_row_;
};

}  // namespace

OpPtr QuantizeEntries(QuantizedEntry entry) { return std::make_shared<QuantizeEntriesOp>(entry); }

}  // namespace octavo
