#include "graph/ops/recurrence.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "graph/ops/integer_product.h"
#include "graph/ops/matmul.h"
#include "kernels/aligned_buffer.h"
#include "kernels/cpu/quantize.h"
#include "kernels/stop_pacer.h"

namespace octavo {
namespace {

// A state [batch, hidden] times weights, plus a bias, by the kernel of MatMul or its integer twin.
class StateProduct {
 public:
  // `weights` is the position of the weights among the recurrence's inputs. Their bias is next.
  StateProduct(const Operands& inputs, size_t weights) : weights_(weights) {
    const Operand& matrix = inputs[weights];
    const Shape state = {inputs[Recurrence::kInputGates].shape[1], matrix.shape[0]};
    const auto computed = [](DataType type, Shape shape) {
      return Operand{{type, std::move(shape)}, nullptr, true};
    };
    if (!IsEightBit(matrix.type)) {
      op_ = std::make_shared<MatMulOp>();
      operands_.assign({computed(DataType::kFloat32, state), matrix, inputs[weights + 1]});
      return;
    }
    op_ = std::make_shared<IntegerProductOp>(std::nullopt,
                                             Epilogue{.output = {.type = DataType::kFloat32}});
    const Operand omitted = Operands()[0];
    operands_.assign({computed(DataType::kUint8, state), matrix, computed(DataType::kUint8, {}),
                      inputs[Recurrence::kStateZeroPoint], omitted,
                      computed(DataType::kFloat32, {}), inputs[Recurrence::kStateScale],
                      inputs[weights + 1]});
    quantized_count_ = ElementCount(state);
  }

  absl::StatusOr<TensorInfos> Infer() const { return op_->Infer(operands_); }

  absl::Status Compile(WeightCache* weights, std::shared_ptr<const void>& memo) {
    ABSL_ASSIGN_OR_RETURN(TensorInfos outputs, Infer());
    ABSL_ASSIGN_OR_RETURN(kernel_, op_->Compile({.inputs = operands_,
                                                 .outputs = std::move(outputs),
                                                 .weights = weights,
                                                 .memo = &memo}));
    operands_.clear();
    return absl::OkStatus();
  }

  const Kernel& kernel() const { return kernel_; }
  size_t scratch_bytes() const { return kernel_.scratch_bytes + quantized_count_; }

  // Uses the front of the scratch memory.
  absl::Status Run(RunArgs run, const float* state, float* sums) const {
    const std::array<void*, 1> outputs = {sums};
    run.outputs = outputs;
    const std::byte* matrix = run.input(weights_);
    const std::byte* bias = run.input(weights_ + 1);
    if (quantized_count_ == 0) {
      const std::array<const void*, 3> inputs = {state, matrix, bias};
      run.inputs = inputs;
      return kernel_.run(run);
    }
    std::byte* bytes = static_cast<std::byte*>(run.scratch) + kernel_.scratch_bytes;
    const Quantization format = cpu::ChooseQuantization(state, quantized_count_);
    cpu::Quantize(state, quantized_count_, format, bytes);
    const auto zero_point = static_cast<uint8_t>(format.zero_point);
    const std::array<const void*, 8> inputs = {bytes,
                                               matrix,
                                               &zero_point,
                                               run.input(Recurrence::kStateZeroPoint),
                                               nullptr,
                                               &format.scale,
                                               run.input(Recurrence::kStateScale),
                                               bias};
    run.inputs = inputs;
    return kernel_.run(run);
  }

 private:
  size_t weights_;
  OpPtr op_;
  Operands operands_;
  Kernel kernel_;
  // 0 with float weights.
  int64_t quantized_count_ = 0;
};

class RecurrenceKernel {
 public:
  RecurrenceKernel(const Recurrence& form, const Shape& output, std::vector<StateProduct> products)
      : form_(form),
        steps_(output[0]),
        batch_(output[1]),
        size_(output[2]),
        products_(std::move(products)) {
    for (const StateProduct& product : products_) {
      front_bytes_ = std::max(front_bytes_,
                              RoundUp(static_cast<int64_t>(product.scratch_bytes()), kAlignment));
    }
  }

  size_t scratch_bytes() const {
    return front_bytes_ + batch_ * size_ * (form_.gates() + 2) * sizeof(float);
  }

  absl::Status operator()(const RunArgs& run) const {
    const auto* lengths = run.input<int32_t>(Recurrence::kLengths);
    int64_t longest = lengths == nullptr ? steps_ : 0;
    for (int64_t entry = 0; lengths != nullptr && entry < batch_; ++entry) {
      if (lengths[entry] < 0 || lengths[entry] > steps_) {
        return Invalid("'sequence_lens' has ", lengths[entry], ", but must be from 0 to ", steps_);
      }
      longest = std::max<int64_t>(longest, lengths[entry]);
    }
    const int64_t count = batch_ * size_;
    auto* hidden = reinterpret_cast<float*>(static_cast<std::byte*>(run.scratch) + front_bytes_);
    Start(run, Recurrence::kFirstHidden, hidden);
    if (form_.cell == Cell::kLstm) {
      Start(run, Recurrence::kFirstCell, run.output<float>(2));
      ClearEnded(run, 0, run.output<float>(2));
    }
    if (lengths != nullptr) std::fill_n(run.output<float>(0), steps_ * count, 0.0F);
    std::fill_n(run.output<float>(1), count, 0.0F);

    StopPacer pacer(run.stop);
    const int64_t work = std::min(count, StopPacer::kWorkPerPoll) * form_.gates() * (size_ + 16);
    for (int64_t step = 0; step < longest && pacer.Allows(work); ++step) {
      ABSL_RETURN_IF_ERROR(Step(run, step, hidden));
    }
    return absl::OkStatus();
  }

 private:
  using Cell = Recurrence::Cell;

  int64_t Length(const RunArgs& run, int64_t entry) const {
    const auto* lengths = run.input<int32_t>(Recurrence::kLengths);
    return lengths == nullptr ? steps_ : lengths[entry];
  }

  void Start(const RunArgs& run, size_t input, float* state) const {
    if (const auto* given = run.input<float>(input)) {
      std::copy_n(given, batch_ * size_, state);
    } else {
      std::fill_n(state, batch_ * size_, 0.0F);
    }
  }

  void ClearEnded(const RunArgs& run, int64_t steps_done, float* state) const {
    for (int64_t entry = 0; entry < batch_; ++entry) {
      if (Length(run, entry) <= steps_done) std::fill_n(state + entry * size_, size_, 0.0F);
    }
  }

  // Calls `visit` with each entry that has not ended, and its row among [step, batch].
  template <typename Visit>
  void ForEachLiveEntry(const RunArgs& run, int64_t step, Visit visit) const {
    for (int64_t entry = 0; entry < batch_; ++entry) {
      const int64_t length = Length(run, entry);
      if (step < length) visit(entry, (form_.reverse ? length - 1 - step : step) * batch_ + entry);
    }
  }

  absl::Status Step(const RunArgs& run, int64_t step, float* hidden) const {
    const int64_t width = form_.gates() * size_;
    const int64_t sums_width = form_.cell == Cell::kGru ? 2 * size_ : width;
    const auto* given = run.input<float>(Recurrence::kInputGates);
    float* sums = hidden + batch_ * size_;
    float* candidates = sums + batch_ * sums_width;
    ABSL_RETURN_IF_ERROR(products_[0].Run(run, hidden, sums));
    if (form_.cell == Cell::kGru) {
      float* reset = candidates + batch_ * size_;
      std::copy_n(hidden, batch_ * size_, reset);
      ForEachLiveEntry(run, step, [&](int64_t entry, int64_t row) {
        float* gates = sums + entry * sums_width;
        Open(0, given + row * width, gates, 2 * size_);
        Scale(gates + size_, reset + entry * size_);
      });
      ABSL_RETURN_IF_ERROR(products_[1].Run(run, reset, candidates));
    }
    ForEachLiveEntry(run, step, [&](int64_t entry, int64_t row) {
      const float* input = given + row * width;
      float* gates = sums + entry * sums_width;
      float* state = hidden + entry * size_;
      switch (form_.cell) {
        case Cell::kRnn:
          Open(0, input, gates, size_);
          std::copy_n(gates, size_, state);
          break;
        case Cell::kLstm:
          UpdateLstm(input, run.input<float>(Recurrence::kPeepholes), gates,
                     run.output<float>(2) + entry * size_, state);
          break;
        case Cell::kGru:
          UpdateGru(input, gates, candidates + entry * size_, state);
          break;
        case Cell::kLinearGru:
          Open(0, input, gates, 2 * size_);
          Scale(gates + size_, gates + 2 * size_);
          UpdateGru(input, gates, gates + 2 * size_, state);
          break;
      }
      std::copy_n(state, size_, run.output<float>(0) + row * size_);
      if (step + 1 == Length(run, entry)) {
        std::copy_n(state, size_, run.output<float>(1) + entry * size_);
      }
    });
    // As in onnxruntime, an entry counts towards the quantized range for one step past its end.
    ClearEnded(run, step, hidden);
    return absl::OkStatus();
  }

  void Apply(size_t function, const float* input, float* output, int64_t count) const {
    const GateFunction& chosen = form_.functions[function];
    cpu::Activate(chosen.function, chosen.alpha, chosen.beta, input, output, count);
  }

  // Turns the state's share of some gates into their values.
  void Open(size_t function, const float* input, float* gates, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) gates[i] += input[i];
    if (form_.clip) {
      cpu::Activate(cpu::Activation::kClip, -*form_.clip, *form_.clip, gates, gates, count);
    }
    Apply(function, gates, gates, count);
  }

  void Scale(const float* factors, float* values) const {
    for (int64_t i = 0; i < size_; ++i) values[i] *= factors[i];
  }

  void UpdateGru(const float* input, const float* update, float* candidate, float* state) const {
    Open(1, input + 2 * size_, candidate, size_);
    for (int64_t i = 0; i < size_; ++i) {
      state[i] = (1 - update[i]) * candidate[i] + update[i] * state[i];
    }
  }

  void UpdateLstm(const float* input, const float* peepholes, float* gates, float* cell,
                  float* state) const {
    const auto open = [&](int64_t gate) {
      const int64_t first = gate * size_;
      if (peepholes != nullptr) {
        for (int64_t i = 0; i < size_; ++i) gates[first + i] += peepholes[first + i] * cell[i];
      }
      Open(0, input + first, gates + first, size_);
      return gates + first;
    };
    const float* admit = open(0);
    float* keep = open(2);
    if (form_.couples_gates) {
      for (int64_t i = 0; i < size_; ++i) keep[i] = 1 - admit[i];
    }
    float* candidate = gates + 3 * size_;
    Open(1, input + 3 * size_, candidate, size_);
    for (int64_t i = 0; i < size_; ++i) cell[i] = keep[i] * cell[i] + admit[i] * candidate[i];
    Apply(2, cell, state, size_);
    // The output gate peeps at the new cell state.
    Scale(open(1), state);
  }

  Recurrence form_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  std::vector<StateProduct> products_;
  // The products' part of the scratch memory.
  int64_t front_bytes_ = 0;
};

class RecurrenceOp final : public Op {
 public:
  explicit RecurrenceOp(const Recurrence& form) : form_(form) {}

  std::string_view name() const override { return "Recurrence"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const Operand& gates = inputs[Recurrence::kInputGates];
    const Operand& weights = inputs[Recurrence::kStateWeights];
    if (gates.rank() != 3 || weights.rank() != 2) return Invalid("'X' and 'R' must have rank 3");
    const int64_t batch = gates.shape[1];
    const int64_t size = form_.hidden_size.value_or(weights.shape[0]);
    const bool has_candidate = form_.cell == Recurrence::Cell::kGru;
    if (weights.shape[0] != size || gates.shape[2] != form_.gates() * size ||
        weights.shape[1] != (has_candidate ? 2 : form_.gates()) * size ||
        (has_candidate && inputs[Recurrence::kCandidateWeights].shape != Shape{size, size})) {
      return Invalid("'W' and 'R' must each have ", form_.gates(), " gates of the hidden size ",
                     size, ", and 'R' as many inputs; but 'W' has ", gates.shape[2],
                     " outputs and 'R' has ", weights.shape[0], " inputs");
    }
    const TensorInfo state{DataType::kFloat32, {batch, size}};
    const auto check = [&](size_t index, std::string_view role, const TensorInfo& wanted) {
      if (!inputs[index].present || inputs[index] == wanted) return absl::OkStatus();
      return Invalid("'", role, "' is ", FormatInfo(inputs[index]), " for a direction but must be ",
                     FormatInfo(wanted));
    };
    ABSL_RETURN_IF_ERROR(check(Recurrence::kLengths, "sequence_lens", {DataType::kInt32, {batch}}));
    ABSL_RETURN_IF_ERROR(check(Recurrence::kFirstHidden, "initial_h", state));
    ABSL_RETURN_IF_ERROR(check(Recurrence::kFirstCell, "initial_c", state));
    ABSL_RETURN_IF_ERROR(check(Recurrence::kPeepholes, "P", {state.type, {3 * size}}));
    if (IsEightBit(weights.type) != inputs[Recurrence::kStateScale].present) {
      return Unsupported("an 'R' of type ", weights.type, " is not supported");
    }
    for (const StateProduct& product : Products(inputs)) {
      ABSL_RETURN_IF_ERROR(product.Infer().status());
    }
    TensorInfos outputs(form_.outputs(), state);
    outputs[0].shape = {gates.shape[0], batch, size};
    return outputs;
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    // Each product has a memo of its own, and the node's holds them all.
    using Memos = std::array<std::shared_ptr<const void>, 2>;
    std::vector<StateProduct> products;
    const auto compile = [&](Memos memos) -> absl::StatusOr<std::shared_ptr<const Memos>> {
      products = Products(args.inputs);
      for (size_t i = 0; i < products.size(); ++i) {
        ABSL_RETURN_IF_ERROR(products[i].Compile(args.weights, memos[i]));
      }
      return std::make_shared<const Memos>(std::move(memos));
    };
    ABSL_ASSIGN_OR_RETURN(const auto memos, args.Once<Memos>([&] { return compile({}); }));
    if (products.empty()) {
      ABSL_RETURN_IF_ERROR(compile(*memos).status());
    }

    Kernel kernel{.implementation = products[0].kernel().implementation,
                  .exactness = products[0].kernel().exactness};
    RecurrenceKernel steps(form_, args.outputs[0].shape, std::move(products));
    kernel.scratch_bytes = steps.scratch_bytes();
    kernel.run = std::move(steps);
    return kernel;
  }

 private:
  std::vector<StateProduct> Products(const Operands& inputs) const {
    std::vector<StateProduct> products = {{inputs, Recurrence::kStateWeights}};
    if (form_.cell == Recurrence::Cell::kGru) {
      products.emplace_back(inputs, Recurrence::kCandidateWeights);
    }
    return products;
  }

  Recurrence form_;
};

}  // namespace

OpPtr MakeRecurrence(const Recurrence& recurrence) {
  return std::make_shared<RecurrenceOp>(recurrence);
}

}  // namespace octavo
