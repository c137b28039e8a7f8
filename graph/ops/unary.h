// The one op behind every elementwise function of one tensor.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "graph/op.h"
#include "kernels/cpu/activation.h"

namespace octavo {

struct UnaryParameters {
  float alpha = 0;
  float beta = 0;
};

struct UnaryRule {
  std::string_view name;
  // Each is null where the operator does not apply.
  double (*real)(double x, UnaryParameters parameters) = nullptr;
  int64_t (*signed_integer)(int64_t x) = nullptr;
  uint64_t (*unsigned_integer)(uint64_t x) = nullptr;
  bool (*logical)(bool x) = nullptr;
  // Takes the place of `real` for float32.
  std::optional<cpu::Activation> vectorized;
  // The same, for a loop that is no activation.
  void (*float_loop)(const float* input, float* output, int64_t count) = nullptr;
  UnaryParameters parameters;
  bool gives_bool = false;
};

OpPtr MakeUnaryOp(UnaryRule rule);

}  // namespace octavo
