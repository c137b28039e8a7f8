#include "kernels/aligned_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace octavo {

void AlignedBuffer::Grow(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool is_huge = bytes >= kHugePage;
  data_.reset();
  size_ = 0;
  charge_.ShrinkTo(0);
  MemoryCharge charge = ChargeBuffer(bytes);
  void* data = nullptr;
  if (posix_memalign(&data, is_huge ? kHugePage : kAlignment, std::max<size_t>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
  // Streaming through weights would miss the TLB at every small page. This is only a hint.
  if (is_huge) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  data_.reset(data);
  size_ = bytes;
  charge_ = std::move(charge);
}

}  // namespace octavo
