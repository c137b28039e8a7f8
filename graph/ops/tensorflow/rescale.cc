#include "graph/ops/tensorflow/rescale.h"

#include <algorithm>

#include "graph/ops/channel_runs.h"
#include "kernels/cpu/affine.h"

namespace octavo {
namespace {

// The operand's elements for one run, in `buffer` unless they are int32 in a row already.
const int32_t* Read(const std::byte* data, DataType type, ChannelRuns::Cursor cursor,
                    int64_t length, int32_t* buffer) {
  data += cursor.offset * ElementSize(type);
  if (cursor.advances && type == DataType::kInt32) return reinterpret_cast<const int32_t*>(data);
  cpu::WidenIntegers(data, type, cursor.advances ? length : 1, buffer);
  if (!cursor.advances) std::fill_n(buffer + 1, length - 1, buffer[0]);
  return buffer;
}

}  // namespace

absl::StatusOr<TensorInfos> RescaleOp::Infer(const Operands& inputs) const {
  Shape shape = inputs[0].shape;
  if (inputs[1].present) {
    ABSL_ASSIGN_OR_RETURN(shape, Broadcast(shape, inputs[1].shape));
  }
  if (stage_->rules().size() != 1) {
    Shape channels(axes_after_ + 1, 1);
    channels.front() = std::ssize(stage_->rules());
    ABSL_ASSIGN_OR_RETURN(shape, Broadcast(shape, channels));
  }
  return TensorInfos{{output_type_, std::move(shape)}};
}

absl::StatusOr<Kernel> RescaleOp::Compile(const CompileArgs& args) const {
  const bool adds = args.inputs[1].present;
  const int axis = static_cast<int>(args.outputs[0].rank()) - 1 - axes_after_;
  const ChannelRuns runs(args, adds ? 2 : 1, axis, std::ssize(stage_->rules()));
  return Kernel{.run = [runs, adds, stage = stage_, from = args.inputs[0].type,
                        to = output_type_](const RunArgs& io) {
    runs.ForEach([&](const ChannelRuns::Run& run) {
      int32_t values[ChannelRuns::kMaxLength];
      int32_t addends[ChannelRuns::kMaxLength];
      const int32_t* input = Read(io.input(0), from, run.operands[0], run.length, values);
      const int32_t* addend =
          adds ? Read(io.input(1), DataType::kInt32, run.operands[1], run.length, addends)
               : nullptr;
      const bool narrows = to != DataType::kInt32;
      stage->Apply(input, addend, run.length, run.channel.offset, run.channel.advances,
                   narrows ? values : io.output<int32_t>() + run.offset);
      if (narrows) cpu::NarrowIntegers(values, run.length, to, io.output() + run.offset);
    });
    return absl::OkStatus();
  }};
}

}  // namespace octavo
