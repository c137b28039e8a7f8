#include "bench/kernels/peak.h"

// Assembly, because a compiler would hoist products whose operands never change. Registers 0 to 9
// are ten independent sums, 12 and 13 the operands, and 14 a product.
#define TEN_SUMS(instructions)                                                               \
  asm volatile(".irp sum,0,1,2,3,4,5,6,7,8,9\n" instructions "\n.endr" ::                    \
                   : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                     "xmm9", "xmm14")
// Without VNNI, nothing takes fewer instructions than adding in int16.
#define IN_TWO_STEPS(r) \
  "vpmaddubsw %%" r "12, %%" r "13, %%" r "14\n vpaddw %%" r "14, %%" r "\\sum, %%" r "\\sum"

namespace octavo {

int64_t MultiplyAtPeak(const onednn::Isa& isa) {
  constexpr int kRounds = 10000;
  if (isa.vector_bits < 256) return 0;
  if (isa.vector_bits == 512 && isa.saturates) {
    for (int i = 0; i < kRounds; ++i) TEN_SUMS(IN_TWO_STEPS("zmm"));
  } else if (isa.vector_bits == 512) {
    for (int i = 0; i < kRounds; ++i) TEN_SUMS("vpdpbusd %%zmm12, %%zmm13, %%zmm\\sum");
  } else if (isa.saturates) {
    for (int i = 0; i < kRounds; ++i) TEN_SUMS(IN_TWO_STEPS("ymm"));
  } else {
    for (int i = 0; i < kRounds; ++i) TEN_SUMS("%{vex%} vpdpbusd %%ymm12, %%ymm13, %%ymm\\sum");
  }
  asm volatile("vzeroupper");
  return int64_t{kRounds} * 10 * isa.vector_bits / 8;
}

}  // namespace octavo
