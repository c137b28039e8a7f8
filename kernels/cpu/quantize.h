// Conversions between float32 and 8 or 16 bits, equal to ONNX's for every value.
#pragma once

#include <cstdint>

#include "kernels/epilogue.h"
#include "kernels/quantization.h"

namespace octavo::cpu {

void Quantize(const float* input, int64_t count, const Quantization& format, void* output);
void Dequantize(const void* input, int64_t count, const Quantization& format, float* output);

// ONNX's DynamicQuantizeLinear: the uint8 format that covers zero and every value but NaN.
Quantization ChooseQuantization(const float* input, int64_t count);

// `output` may be `input`.
void LookUp(const ByteTable& table, const uint8_t* input, int64_t count, uint8_t* output);

}  // namespace octavo::cpu
