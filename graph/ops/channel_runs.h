// Cuts a tensor into short runs for a loop that has parameters per channel and up to two broadcast
// operands. Along a run, each of the three either advances by one element or stays put.
#pragma once

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "graph/op.h"
#include "kernels/cpu/strided_loop.h"

namespace octavo {

class ChannelRuns {
 public:
  // A run's working copies fit on the stack and stay in the first-level cache.
  static constexpr int64_t kMaxLength = 1024;

  struct Cursor {
    int64_t offset = 0;
    bool advances = false;
  };
  struct Run {
    int64_t offset = 0;
    int64_t length = 0;
    Cursor channel;
    std::array<Cursor, 2> operands;
  };

  // For the first output of a node and its first `operands` inputs, which broadcast to it. `axis`
  // is the output's channel axis, as the model states it, and is not read if there is one channel.
  ChannelRuns(const CompileArgs& args, size_t operands, int axis, int64_t channels);

  // Uses the kernel threads.
  void ForEach(absl::FunctionRef<void(const Run&)> visit) const;

 private:
  cpu::StridedLoop loop_;
};

}  // namespace octavo
