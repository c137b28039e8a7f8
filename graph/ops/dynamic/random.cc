// ONNX's random operators. They are dynamic so that nothing folds or repeats them.

#include "graph/ops/dynamic/random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <random>

#include "graph/ops/dynamic/dynamic_call.h"
#include "graph/ops/registry.h"
#include "graph/type_code.h"
#include "kernels/cpu/cast.h"

namespace octavo {
namespace {

// Tells apart the iterations of the loops that this thread is in.
constinit thread_local uint64_t iteration_path = 0;

uint64_t FreshSeed() {
  thread_local std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

// The standard fixes its engines' numbers but not its distributions', so those are spelled out.
class Generator {
 public:
  explicit Generator(std::optional<float> seed)
      : engine_(seed
                    ? (iteration_path << 32 | iteration_path >> 32) ^ std::bit_cast<uint32_t>(*seed)
                    : FreshSeed()) {}

  // In [0, 1), and so as a float too.
  double Uniform() { return static_cast<double>(engine_() >> 40) * 0x1p-24; }

  // Marsaglia's polar method, which makes two at a time.
  double Normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    while (true) {
      const uint64_t bits = engine_();
      const double x = static_cast<int32_t>(bits) * 0x1p-31;
      const double y = static_cast<int32_t>(bits >> 32) * 0x1p-31;
      const double square = x * x + y * y;
      if (square >= 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      spare_ = y * factor;
      return x * factor;
    }
  }

 private:
  std::mt19937_64 engine_;
  std::optional<double> spare_;
};

using Draw = std::function<absl::StatusOr<Tensor>(DynamicCall&, Generator&)>;

class RandomOp final : public DynamicOp {
 public:
  RandomOp(std::string name, std::optional<float> seed, Draw draw)
      : name_(std::move(name)), seed_(seed), draw_(std::move(draw)) {}

  std::string_view name() const override { return name_; }
  bool is_random() const override { return true; }

  absl::StatusOr<Data> Run(Data inputs, DynamicContext& context) const override {
    DynamicCall call(std::move(inputs), context);
    Generator generator(seed_);
    return OneResult(draw_(call, generator));
  }

 private:
  std::string name_;
  std::optional<float> seed_;
  Draw draw_;
};

absl::Status EmitRandom(Lowering& lowering, Draw draw) {
  return lowering.Emit(std::make_shared<RandomOp>(
      lowering.call.type, lowering.attributes.Find<float>("seed"), std::move(draw)));
}

absl::StatusOr<std::optional<DataType>> ReadDrawnType(Attributes& attributes) {
  const std::optional<int64_t> code = attributes.Find<int64_t>("dtype");
  if (!code) return std::nullopt;
  const absl::StatusOr<DataType> type = TypeFromCode(*code);
  if (!type.ok()) return WithContext(type.status(), "attribute 'dtype'");
  return *type;
}

// A tensor of next(0), next(1) and so on, each of which takes `work`.
template <typename Next>
absl::StatusOr<Tensor> DrawTensor(DynamicCall& call, TensorInfo info, int64_t work, Next next) {
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, call.context().Allocate(std::move(info)));
  std::array<double, cpu::kWideChunk> chunk;
  for (int64_t done = 0, count = tensor.count(); done < count; done += cpu::kWideChunk) {
    const int64_t size = std::min(cpu::kWideChunk, count - done);
    if (!call.pacer().Allows(size * work)) return call.Stopped();
    for (int64_t i = 0; i < size; ++i) chunk[i] = next(done + i);
    cpu::Cast(DataType::kFloat64, chunk.data(), tensor.type(),
              tensor.mutable_data() + done * ElementSize(tensor.type()), size);
  }
  return tensor;
}

// The shape is the input's, if there is one.
template <typename Next>
absl::Status EmitReals(Lowering& lowering, Next next) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<DataType> type, ReadDrawnType(lowering.attributes));
  std::optional<Shape> shape;
  if (lowering.call.inputs.empty()) {
    shape = lowering.attributes.Find<Shape>("shape");
    if (!shape) return Invalid("attribute 'shape' is required");
  }
  return EmitRandom(
      lowering, [=](DynamicCall& call, Generator& generator) -> absl::StatusOr<Tensor> {
        TensorInfo info{DataType::kFloat32, shape.value_or(Shape())};
        if (!shape) {
          ABSL_ASSIGN_OR_RETURN(const Tensor like, call.TakeTensor(0, "input"));
          info = like.info();
        }
        info.type = type.value_or(info.type);
        if (!IsFloat(info.type)) return Invalid("would draw ", info.type, " but draws only floats");
        return DrawTensor(call, std::move(info), 16, [&](int64_t) { return next(generator); });
      });
}

absl::StatusOr<Tensor> TakeReals(DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(Tensor input, call.TakeTensor(0, "input"));
  if (IsFloat(input.type())) return input;
  return Invalid("the input is ", FormatInfo(input.info()), " but must hold floats");
}

absl::StatusOr<std::span<double>> AsDoubles(const Tensor& input, DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(const std::span<double> reals, call.Scratch<double>(input.count()));
  cpu::Cast(input.type(), input.data(), DataType::kFloat64, reals.data(), input.count());
  return reals;
}

// Turns logits into the running total of their weights.
absl::Status AccumulateWeights(std::span<double> row) {
  const double largest = *std::ranges::max_element(row);
  for (double& each : row) each = std::exp(each - largest);
  std::partial_sum(row.begin(), row.end(), row.begin());
  if (std::isfinite(row.back())) return absl::OkStatus();
  return Invalid("a row of logits must have a finite largest one, and no NaN");
}

}  // namespace

IterationScope::IterationScope(int64_t iteration) : outer_(iteration_path) {
  constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  iteration_path = (outer_ + iteration + 1) * kOddMultiplier;
}

IterationScope::~IterationScope() { iteration_path = outer_; }

absl::Status LowerRandomNormal(Lowering& lowering) {
  const double mean = lowering.attributes.Float("mean", 0);
  const double scale = lowering.attributes.Float("scale", 1);
  return EmitReals(lowering,
                   [=](Generator& generator) { return mean + scale * generator.Normal(); });
}

absl::Status LowerRandomUniform(Lowering& lowering) {
  const double low = lowering.attributes.Float("low", 0);
  const double width = lowering.attributes.Float("high", 1) - low;
  return EmitReals(lowering,
                   [=](Generator& generator) { return low + width * generator.Uniform(); });
}

absl::Status LowerRandomNormalLike(Lowering& lowering) { return LowerRandomNormal(lowering); }
absl::Status LowerRandomUniformLike(Lowering& lowering) { return LowerRandomUniform(lowering); }

absl::Status LowerBernoulli(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<DataType> type, ReadDrawnType(lowering.attributes));
  return EmitRandom(
      lowering, [=](DynamicCall& call, Generator& generator) -> absl::StatusOr<Tensor> {
        ABSL_ASSIGN_OR_RETURN(const Tensor input, TakeReals(call));
        ABSL_ASSIGN_OR_RETURN(const std::span<double> chances, AsDoubles(input, call));
        return DrawTensor(call, {type.value_or(input.type()), input.shape()}, 8,
                          [&](int64_t i) { return generator.Uniform() < chances[i] ? 1 : 0; });
      });
}

absl::Status LowerMultinomial(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<DataType> stated, ReadDrawnType(lowering.attributes));
  const DataType type = stated.value_or(DataType::kInt32);
  if (type != DataType::kInt32 && type != DataType::kInt64) {
    return Invalid("attribute 'dtype' is ", type, " but must be int32 or int64");
  }
  const int64_t samples = lowering.attributes.Int("sample_size", 1);
  return EmitRandom(
      lowering, [=](DynamicCall& call, Generator& generator) -> absl::StatusOr<Tensor> {
        ABSL_ASSIGN_OR_RETURN(const Tensor input, TakeReals(call));
        const Shape& shape = input.shape();
        if (shape.size() != 2 || shape[1] == 0) {
          return Invalid("the input ", FormatShape(shape), " must be [batch, class], with a class");
        }
        ABSL_ASSIGN_OR_RETURN(const std::span<double> totals, AsDoubles(input, call));
        const auto row = [&](int64_t index) { return totals.subspan(index * shape[1], shape[1]); };
        for (int64_t i = 0; i < shape[0]; ++i) ABSL_RETURN_IF_ERROR(AccumulateWeights(row(i)));
        return DrawTensor(call, {type, {shape[0], samples}}, 64, [&](int64_t i) {
          const std::span<double> own = row(i / samples);
          // Two draws, so that a rare class among many still has its chance.
          const double coarse = generator.Uniform();
          const double share = coarse + generator.Uniform() * 0x1p-24;
          return static_cast<double>(std::ranges::upper_bound(own, share * own.back()) -
                                     own.begin());
        });
      });
}

}  // namespace octavo
