#include <optional>

#include "graph/ops/conv.h"
#include "graph/ops/float_product.h"
#include "graph/ops/low_bit_product.h"
#include "graph/ops/matmul.h"
#include "graph/passes/editor.h"
#include "graph/passes/fuse_float_patterns.h"

namespace octavo {
namespace {

// A float Conv or MatMul, and the readers that it has taken in so far.
class FloatChain {
 public:
  FloatChain(Editor& editor, const Node& product, size_t channel_axis)
      : editor_(editor),
        inputs_(product.inputs),
        result_(product.outputs[0]),
        info_(editor.info(result_)),
        channel_axis_(channel_axis) {
    inputs_.resize(kFloatResidual + 1, kOmitted);
    TakeBias();
    TakeGelu();
    TakeResidual();
    TakeClamp();
  }

  const std::vector<ValueId>& inputs() const { return inputs_; }
  const FloatEpilogue& epilogue() const { return epilogue_; }
  ValueId result() const { return result_; }

 private:
  // What the only reader adds to the result without enlarging it, or kOmitted.
  ValueId Addend() const {
    const Node* sum = editor_.SoleConsumer(result_, "Add");
    if (sum == nullptr || editor_.info(sum->outputs[0]) != info_) return kOmitted;
    return sum->input(sum->input(0) == result_ ? 1 : 0);
  }

  void Advance() { result_ = editor_.SoleConsumer(result_)->outputs[0]; }

  void TakeBias() {
    const std::optional<Tensor> addend = editor_.constant(Addend());
    if (inputs_[kFloatBias] != kOmitted || !addend) return;
    Shape shape = addend->shape();
    shape.insert(shape.begin(), info_.rank() - shape.size(), 1);
    const int64_t channels = info_.shape[channel_axis_];
    if (shape[channel_axis_] != channels || addend->count() != channels) return;
    inputs_[kFloatBias] = editor_.AddConstant(addend->Reshaped({channels}));
    Advance();
  }

  void TakeGelu() {
    epilogue_.gelu = editor_.SoleConsumer(result_, "Gelu") != nullptr;
    if (epilogue_.gelu) Advance();
  }

  void TakeResidual() {
    const ValueId addend = Addend();
    if (addend == kOmitted || editor_.info(addend) != info_) return;
    inputs_[kFloatResidual] = addend;
    Advance();
  }

  void TakeClamp() {
    if (editor_.SoleConsumer(result_, "Relu") != nullptr) {
      epilogue_.clamp.min = 0;
      Advance();
    } else if (const Node* clip = editor_.SoleConsumer(result_, "Clip")) {
      const auto bound = [&](size_t index, float omitted) {
        return clip->input(index) == kOmitted ? omitted : editor_.Scalar(clip->input(index));
      };
      const std::optional<float> min = bound(1, Clamp().min);
      const std::optional<float> max = bound(2, Clamp().max);
      if (!min || !max || !(*min <= *max)) return;
      epilogue_.clamp = {*min, *max};
      Advance();
    }
  }

  Editor& editor_;
  std::vector<ValueId> inputs_;
  ValueId result_;
  TensorInfo info_;
  size_t channel_axis_;
  FloatEpilogue epilogue_;
};

}  // namespace

void FuseFloatEpilogues(Graph& graph) {
  Editor editor(graph);
  editor.ForEachNode([&](Node& node) {
    const auto* conv = dynamic_cast<const ConvOp*>(node.op.get());
    const auto* low_bit = dynamic_cast<const LowBitProductOp*>(node.op.get());
    const bool is_matmul = low_bit != nullptr ||
                           (node.op->name() == "MatMul" && editor.info(node.input(1)).rank() > 1);
    // Only a node that this pass has made has a place for the residual.
    if ((conv == nullptr && !is_matmul) || node.inputs.size() > kFloatResidual) return;

    const FloatChain chain(editor, node, conv ? 1 : editor.info(node.outputs[0]).rank() - 1);
    if (chain.result() == node.outputs[0]) return;
    const OpPtr fused = conv ? OpPtr(std::make_shared<ConvOp>(conv->attributes(), chain.epilogue()))
                        : low_bit ? low_bit->WithEpilogue(chain.epilogue())
                                  : std::make_shared<MatMulOp>(chain.epilogue());
    const ValueId output = editor.Add(fused, chain.inputs());
    editor.Producer(output)->note = node.note;
    editor.Replace(chain.result(), output);
  });
}

}  // namespace octavo
