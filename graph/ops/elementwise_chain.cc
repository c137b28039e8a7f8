#include "graph/ops/elementwise_chain.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/log/check.h"
#include "kernels/cpu/strided_loop.h"
#include "kernels/workspace.h"

namespace octavo {
namespace {

using Member = ElementwiseChain::Member;
using Source = ElementwiseChain::Source;

// Enough to repay a kernel's call, and few enough for the first-level cache.
constexpr int64_t kBlockElements = 3072;

Operands OperandsOf(const Member& member, const Operands& inputs, const TensorInfos& results) {
  Operands operands;
  for (const auto [kind, index] : member.sources) {
    operands.push_back(kind == Source::kMember
                           ? Operand{results[index], nullptr, true}
                           : inputs[kind == Source::kInput ? index : inputs.size()]);
  }
  return operands;
}

// Cuts a shape along one axis. A block has one index of each axis before it, and all after it.
class ShapeBlocks {
 public:
  explicit ShapeBlocks(const Shape& shape) : shape_(shape) {
    if (shape_.empty()) shape_ = {1};
    int64_t inner = ElementCount(shape_) / shape_[0];
    while (inner > kBlockElements) inner /= shape_[++axis_];
    step_ = CeilDiv(shape_[axis_], CeilDiv(shape_[axis_], kBlockElements / inner));
    per_line_ = CeilDiv(shape_[axis_], step_);
    count_ = ElementCount(shape_) / inner / shape_[axis_] * per_line_;
    elements_ = step_ * inner;
  }

  int64_t count() const { return count_; }
  int64_t elements() const { return elements_; }
  bool has_short_ones() const { return shape_[axis_] % step_ != 0; }
  bool IsShort(int64_t block) const { return has_short_ones() && (block + 1) % per_line_ == 0; }

  // What a block reads of a tensor that broadcasts to the whole.
  Shape PartOf(Shape tensor, bool is_short) const {
    const size_t missing = shape_.size() - tensor.size();
    for (size_t axis = missing; axis <= axis_; ++axis) {
      int64_t& size = tensor[axis - missing];
      size = axis < axis_ || size == 1 ? 1 : is_short ? size % step_ : step_;
    }
    return tensor;
  }

  // In bytes, for each axis up to the one that is cut.
  Shape StridesOf(const TensorInfo& tensor) const {
    Shape strides(axis_ + 1, 0);
    auto stride = static_cast<int64_t>(ElementSize(tensor.type));
    for (size_t i = tensor.rank(), axis = shape_.size(); i-- > 0; stride *= tensor.shape[i]) {
      if (--axis <= axis_ && tensor.shape[i] > 1) strides[axis] = stride;
    }
    return strides;
  }

  int64_t Offset(int64_t block, const Shape& strides) const {
    int64_t offset = block % per_line_ * step_ * strides[axis_];
    block /= per_line_;
    for (size_t axis = axis_; block > 0 && axis-- > 0; block /= shape_[axis]) {
      offset += block % shape_[axis] * strides[axis];
    }
    return offset;
  }

 private:
  Shape shape_;
  size_t axis_ = 0;
  int64_t step_;
  int64_t per_line_;
  int64_t count_;
  int64_t elements_;
};

absl::StatusOr<std::vector<Kernel>> CompileMembers(const ElementwiseChain& chain,
                                                   const CompileArgs& args,
                                                   const ShapeBlocks& blocks, bool is_short) {
  Operands inputs = args.inputs;
  for (Operand& input : inputs) {
    if (input.count() == 1) continue;
    input.shape = blocks.PartOf(input.shape, is_short);
    input.constant = nullptr;
  }
  const Shape shape = blocks.PartOf(args.outputs[0].shape, is_short);
  TensorInfos results;
  std::vector<Kernel> kernels;
  for (const Member& member : chain.members) {
    results.push_back({member.type, shape});
    ABSL_ASSIGN_OR_RETURN(
        Kernel kernel,
        member.op->Compile({OperandsOf(member, inputs, results), {results.back()}, args.order}));
    CHECK_EQ(kernel.scratch_bytes, 0) << member.op->name();
    kernels.push_back(std::move(kernel));
  }
  return kernels;
}

struct ChainKernel {
  absl::Status Run(const RunArgs& run, int64_t begin, int64_t end) const {
    Scratch scratch(*run.workspace);
    const int64_t buffer_floats = RoundUp(blocks.elements(), kAlignment);
    float* const first = scratch.Take<float>((std::ranges::max(buffers) + 1) * buffer_floats);
    absl::InlinedVector<const void*, 8> inputs(input_strides.size());
    absl::InlinedVector<const void*, 4> sources;
    for (int64_t block = begin; block < end; ++block) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = run.input(i) + blocks.Offset(block, input_strides[i]);
      }
      for (size_t i = 0; i < chain.members.size(); ++i) {
        sources.clear();
        for (const auto [kind, index] : chain.members[i].sources) {
          sources.push_back(kind == Source::kMember  ? first + buffers[index] * buffer_floats
                            : kind == Source::kInput ? inputs[index]
                                                     : nullptr);
        }
        void* output = run.output() + blocks.Offset(block, output_strides);
        if (i < buffers.size()) output = first + buffers[i] * buffer_floats;
        ABSL_RETURN_IF_ERROR(
            kernels[blocks.IsShort(block) ? 1 : 0][i].run({sources, {&output, 1}}));
      }
    }
    return absl::OkStatus();
  }

  ElementwiseChain chain;
  std::vector<int> buffers;
  ShapeBlocks blocks;
  Shape output_strides;
  std::vector<Shape> input_strides;
  // For whole blocks, and for short ones.
  std::array<std::vector<Kernel>, 2> kernels;
};

}  // namespace

ElementwiseChainOp::ElementwiseChainOp(ElementwiseChain chain) : chain_(std::move(chain)) {
  const size_t count = chain_.members.size();
  std::vector<size_t> last_readers(count);
  for (size_t i = 0; i < count; ++i) {
    for (const auto [kind, index] : chain_.members[i].sources) {
      if (kind == Source::kMember) last_readers[index] = i;
    }
  }
  std::vector<size_t> busy_until;
  for (size_t i = 0; i + 1 < count; ++i) {
    auto buffer = std::ranges::find_if(busy_until, [&](size_t reader) { return reader < i; });
    if (buffer == busy_until.end()) buffer = busy_until.emplace(buffer);
    *buffer = last_readers[i];
    buffers_.push_back(static_cast<int>(buffer - busy_until.begin()));
  }
}

absl::StatusOr<TensorInfos> ElementwiseChainOp::Infer(const Operands& inputs) const {
  TensorInfos results;
  for (const Member& member : chain_.members) {
    ABSL_ASSIGN_OR_RETURN(TensorInfos infos, member.op->Infer(OperandsOf(member, inputs, results)));
    results.push_back(std::move(infos.front()));
  }
  return TensorInfos{results.back()};
}

absl::StatusOr<Kernel> ElementwiseChainOp::Compile(const CompileArgs& args) const {
  const ShapeBlocks blocks(args.outputs[0].shape);
  const auto kernel =
      std::make_shared<ChainKernel>(chain_, buffers_, blocks, blocks.StridesOf(args.outputs[0]));
  for (const Operand& input : args.inputs) {
    kernel->input_strides.push_back(blocks.StridesOf(input));
  }
  ABSL_ASSIGN_OR_RETURN(kernel->kernels[0], CompileMembers(chain_, args, blocks, false));
  if (blocks.has_short_ones()) {
    ABSL_ASSIGN_OR_RETURN(kernel->kernels[1], CompileMembers(chain_, args, blocks, true));
  }
  return Kernel{.run =
                    [kernel](const RunArgs& run) {
                      return run.workspace->ParallelFor(
                          kernel->blocks.count(),
                          cpu::kElementsPerThread / kernel->blocks.elements(),
                          [&](int64_t begin, int64_t end) { return kernel->Run(run, begin, end); });
                    },
                .implementation = "blocks in cache"};
}

}  // namespace octavo
