// ONNX's windows and MelWeightMatrix, which come before and after an STFT.

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numbers>

#include "graph/ops/expansion.h"
#include "graph/ops/operands.h"
#include "graph/type_code.h"

namespace octavo {
namespace {

// weights[0] - weights[1] * cos(angle) + weights[2] * cos(2 * angle), over one turn.
class CosineWindowOp final : public Op {
 public:
  CosineWindowOp(std::array<double, 3> weights, bool is_periodic)
      : weights_(weights), is_periodic_(is_periodic) {}

  std::string_view name() const override { return "CosineWindow"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(0)}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const int64_t size, ReadInt(inputs[0], "size"));
    return TensorInfos{{DataType::kFloat64, {size}}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const int64_t size = args.outputs[0].count();
    const double step = 2 * std::numbers::pi / static_cast<double>(is_periodic_ ? size : size - 1);
    return InfallibleKernel([=, weights = weights_](const RunArgs& run) {
      for (int64_t i = 0; i < size; ++i) {
        const double angle = step * static_cast<double>(i);
        run.output<double>()[i] =
            weights[0] - weights[1] * std::cos(angle) + weights[2] * std::cos(2 * angle);
      }
    });
  }

 private:
  std::array<double, 3> weights_;
  bool is_periodic_;
};

// Triangles whose corners are evenly spaced in mels, and rounded down to bins of the spectrum.
class MelWeightsOp final : public Op {
 public:
  std::string_view name() const override { return "MelWeightMatrix"; }
  OpTraits traits() const override { return {.constant_inputs = kAllInputs}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const Scale scale, ReadScale(inputs));
    return TensorInfos{{DataType::kFloat64, {scale.length / 2 + 1, scale.bands}}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const Scale scale, ReadScale(args.inputs));
    return InfallibleKernel([scale, count = args.outputs[0].count()](const RunArgs& run) {
      std::fill_n(run.output<double>(), count, 0);
      for (int64_t band = 0; band < scale.bands; ++band) {
        const int64_t low = scale.Corner(band);
        const int64_t peak = scale.Corner(band + 1);
        const int64_t high = scale.Corner(band + 2);
        for (int64_t bin = low; bin <= high; ++bin) {
          const int64_t foot = bin < peak ? low : high;
          run.output<double>()[bin * scale.bands + band] =
              bin == peak ? 1
                          : static_cast<double>(std::abs(bin - foot)) /
                                static_cast<double>(std::abs(peak - foot));
        }
      }
    });
  }

 private:
  struct Scale {
    int64_t bands = 0;
    int64_t length = 0;
    int64_t rate = 0;
    double low_hertz = 0;
    double high_hertz = 0;

    int64_t Corner(int64_t index) const {
      // Mels are a multiple of this logarithm.
      const double low = std::log1p(low_hertz / 700);
      const double step = (std::log1p(high_hertz / 700) - low) / static_cast<double>(bands + 2);
      const double hertz = 700 * std::expm1(low + step * static_cast<double>(index));
      const double bin = static_cast<double>(length + 1) * hertz / static_cast<double>(rate);
      return std::min(static_cast<int64_t>(bin), length / 2);
    }
  };

  static absl::StatusOr<Scale> ReadScale(const Operands& inputs) {
    Scale scale;
    ABSL_ASSIGN_OR_RETURN(scale.bands, ReadInt(inputs[0], "num_mel_bins"));
    ABSL_ASSIGN_OR_RETURN(scale.length, ReadInt(inputs[1], "dft_length"));
    ABSL_ASSIGN_OR_RETURN(scale.rate, ReadInt(inputs[2], "sample_rate"));
    if (inputs[3].count() != 1 || inputs[4].count() != 1) {
      return Invalid("the edges ", FormatInfo(inputs[3]), " and ", FormatInfo(inputs[4]),
                     " must each be one number");
    }
    scale.low_hertz = inputs[3].constant->ToFloats().front();
    scale.high_hertz = inputs[4].constant->ToFloats().front();
    if (scale.length <= 0 || scale.rate <= 0 ||
        !(0 <= scale.low_hertz && scale.low_hertz <= scale.high_hertz &&
          2 * scale.high_hertz <= static_cast<double>(scale.rate) + 1)) {
      return Invalid("'dft_length' ", scale.length, " must be positive, and the edges ",
                     scale.low_hertz, " and ", scale.high_hertz,
                     " must rise within half of 'sample_rate' ", scale.rate);
    }
    return scale;
  }
};

absl::Status EmitInStatedType(Lowering& lowering, OpPtr op) {
  const int64_t type = lowering.attributes.Int("output_datatype", TypeCode(DataType::kFloat32));
  Expansion nodes(lowering);
  const ValueId reals = lowering.Add(std::move(op), lowering.call.inputs);
  return nodes.Finish({nodes.Add("Cast", {reals}, {{"to", type}})});
}

absl::Status EmitWindow(Lowering& lowering, std::array<double, 3> weights) {
  const bool is_periodic = lowering.attributes.Flag("periodic", true);
  return EmitInStatedType(lowering, std::make_shared<CosineWindowOp>(weights, is_periodic));
}

}  // namespace

absl::Status LowerHannWindow(Lowering& lowering) { return EmitWindow(lowering, {0.5, 0.5, 0}); }

absl::Status LowerHammingWindow(Lowering& lowering) {
  return EmitWindow(lowering, {25.0 / 46, 21.0 / 46, 0});
}

absl::Status LowerBlackmanWindow(Lowering& lowering) {
  return EmitWindow(lowering, {0.42, 0.5, 0.08});
}

absl::Status LowerMelWeightMatrix(Lowering& lowering) {
  return EmitInStatedType(lowering, std::make_shared<MelWeightsOp>());
}

}  // namespace octavo
