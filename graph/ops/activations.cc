// Activation functions.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>

#include "graph/ops/registry.h"
#include "graph/ops/unary.h"

namespace octavo {
namespace {

using cpu::Activation;

absl::Status EmitActivation(Lowering& lowering, std::string_view name,
                            double (*real)(double, UnaryParameters),
                            UnaryParameters parameters = {},
                            std::optional<Activation> vectorized = std::nullopt) {
  return lowering.Emit(MakeUnaryOp(
      {.name = name, .real = real, .vectorized = vectorized, .parameters = parameters}));
}

UnaryParameters Alpha(Lowering& lowering, float omitted) {
  return {lowering.attributes.Float("alpha", omitted)};
}

double Swish(double x, UnaryParameters p) { return x / (1 + std::exp(-p.alpha * x)); }
double HardSigmoid(double x, UnaryParameters p) {
  return std::clamp(p.alpha * x + p.beta, 0.0, 1.0);
}
double Softplus(double x, UnaryParameters /*p*/) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}
// Elu too, with a beta of one.
double Selu(double x, UnaryParameters p) { return p.beta * (x > 0 ? x : p.alpha * std::expm1(x)); }

OpPtr MakeGeluOp() {
  const auto gelu = [](double x, UnaryParameters) {
    return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  };
  return MakeUnaryOp({.name = "Gelu", .real = gelu, .vectorized = Activation::kGelu});
}

OpPtr MakeGeluTanhOp() {
  const auto gelu = [](double x, UnaryParameters) {
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  };
  return MakeUnaryOp({.name = "GeluTanh", .real = gelu, .vectorized = Activation::kGeluTanh});
}

}  // namespace

absl::Status LowerRelu(Lowering& lowering) {
  return lowering.Emit(MakeUnaryOp({
      .name = "Relu",
      .real = [](double x, UnaryParameters) { return x < 0 ? 0 : x; },
      .signed_integer = [](int64_t x) { return std::max<int64_t>(x, 0); },
      .vectorized = Activation::kClip,
      .parameters = {0, std::numeric_limits<float>::infinity()},
  }));
}

absl::Status LowerLeakyRelu(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters p) { return x < 0 ? p.alpha * x : x; };
  return EmitActivation(lowering, "LeakyRelu", real, Alpha(lowering, 0.01f),
                        Activation::kLeakyRelu);
}

absl::Status LowerThresholdedRelu(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters p) { return x > p.alpha ? x : 0; };
  return EmitActivation(lowering, "ThresholdedRelu", real, Alpha(lowering, 1));
}

absl::Status LowerSigmoid(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters) { return 1 / (1 + std::exp(-x)); };
  return EmitActivation(lowering, "Sigmoid", real, {}, Activation::kSigmoid);
}

absl::Status LowerHardSigmoid(Lowering& lowering) {
  const UnaryParameters parameters = {lowering.attributes.Float("alpha", 0.2f),
                                      lowering.attributes.Float("beta", 0.5f)};
  return EmitActivation(lowering, "HardSigmoid", HardSigmoid, parameters, Activation::kHardSigmoid);
}

absl::Status LowerHardSwish(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters p) { return x * HardSigmoid(x, p); };
  return EmitActivation(lowering, "HardSwish", real, {1.0f / 6, 0.5f}, Activation::kHardSwish);
}

absl::Status LowerSwish(Lowering& lowering) {
  return EmitActivation(lowering, "Swish", Swish, Alpha(lowering, 1), Activation::kSwish);
}

absl::Status LowerGelu(Lowering& lowering) {
  const std::string approximate = lowering.attributes.String("approximate", "none");
  if (approximate == "none") return lowering.Emit(MakeGeluOp());
  if (approximate == "tanh") return lowering.Emit(MakeGeluTanhOp());
  return Invalid("attribute 'approximate' is '", approximate, "' but must be 'none' or 'tanh'");
}

absl::Status LowerElu(Lowering& lowering) {
  return EmitActivation(lowering, "Elu", Selu, {lowering.attributes.Float("alpha", 1), 1});
}

absl::Status LowerSelu(Lowering& lowering) {
  const UnaryParameters parameters = {lowering.attributes.Float("alpha", 1.67326319f),
                                      lowering.attributes.Float("gamma", 1.05070102f)};
  return EmitActivation(lowering, "Selu", Selu, parameters);
}

absl::Status LowerCelu(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters p) {
    return x > 0 ? x : p.alpha * std::expm1(x / p.alpha);
  };
  return EmitActivation(lowering, "Celu", real, Alpha(lowering, 1));
}

absl::Status LowerSoftplus(Lowering& lowering) {
  return EmitActivation(lowering, "Softplus", Softplus);
}

absl::Status LowerMish(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters p) { return x * std::tanh(Softplus(x, p)); };
  return EmitActivation(lowering, "Mish", real);
}

absl::Status LowerSoftsign(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters) { return x / (1 + std::abs(x)); };
  return EmitActivation(lowering, "Softsign", real);
}

}  // namespace octavo
