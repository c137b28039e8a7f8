#pragma once

#include <cstddef>

namespace octavo {

namespace product {
struct SumKernel;
}

struct ProgramOptions {
  // Off, the graph runs as written: dequantize, float operator, quantize.
  bool fuse = true;
  // Off, each transpose is carried out and operators see plain layouts wherever they can.
  bool keep_layouts = true;
  // The least recently used plan goes first.
  size_t max_plans = 32;
  // Past either limit a plan is refused, with RESOURCE_EXHAUSTED, before anything is allocated.
  // All outputs of one request together; a gRPC message holds less than 2 GiB.
  size_t max_output_bytes = size_t{1} << 30;
  // The working memory of one batch.
  size_t max_arena_bytes = size_t{4} << 30;
  // For measurements: integer products run on this kernel wherever it can sum them.
  const product::SumKernel* forced_kernel = nullptr;
};

}  // namespace octavo
