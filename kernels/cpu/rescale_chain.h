// A sequence of fixed-point steps that a product applies to its sums while they are in cache.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/rescale.h"
#include "kernels/epilogue.h"

namespace octavo::cpu {

// Each stage has one rule, or one for each channel of the product.
struct RescaleChain final : IntegerStages {
  std::vector<RescaleStage> stages;
  DataType output_type = DataType::kInt32;

  // The stage that adds the residual operand, or -1.
  int adding_stage = -1;
  // What happens to the residual before it is added.
  std::vector<RescaleStage> residual_stages;
  DataType residual_type = DataType::kInt32;

  void Apply(int32_t* sums, int64_t first_channel, int64_t count, const void* residual,
             void* output) const override;
};

// Appends a stage to `stages`, or folds it into the last one if it only shifts and clamps.
void AppendStage(std::vector<RescaleStage>& stages, const RescaleStage& next);

}  // namespace octavo::cpu
