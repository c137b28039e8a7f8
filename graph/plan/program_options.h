#pragma once

#include <cstddef>
#include <cstdint>

namespace octavo {

namespace product {
struct SumKernel;
}

struct ProgramOptions {
  // Off, the graph runs as written: dequantize, float operator, quantize.
  bool fuse = true;
  // Float products with constant weights run in int8, and large tables are kept in 8 bits.
  bool quantize = false;
  // Off, each transpose is carried out and operators see plain layouts wherever they can.
  bool keep_layouts = true;
  // What is kept of earlier requests' shapes, apart from weights. The least recently used go first.
  size_t max_plan_bytes = size_t{16} << 20;
  // Past either limit a request is refused, with RESOURCE_EXHAUSTED, before the memory is
  // allocated. All outputs of one request together; a gRPC message holds less than 2 GiB.
  size_t max_output_bytes = size_t{1} << 30;
  // The working memory of one batch.
  size_t max_arena_bytes = size_t{4} << 30;
  // For measurements: integer products run on this kernel wherever it can sum them.
  const product::SumKernel* forced_kernel = nullptr;
  // Of one Loop or Scan.
  int64_t max_loop_iterations = 1'000'000;
};

}  // namespace octavo
