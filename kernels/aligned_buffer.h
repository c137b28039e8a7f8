// Uninitialized memory that starts on a cache line, and counts against the memory budget.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "kernels/memory_budget.h"

namespace octavo {

inline constexpr size_t kAlignment = 64;

class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  explicit AlignedBuffer(size_t bytes) { Reserve(bytes); }

  // Makes room for `bytes`. Growing discards the contents.
  void Reserve(size_t bytes) {
    if (data_ == nullptr || bytes > size_) Grow(bytes);
  }

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  size_t size() const { return size_; }

 private:
  struct Release {
    void operator()(void* data) const { std::free(data); }
  };

  // Throws std::bad_alloc.
  void Grow(size_t bytes);

  MemoryCharge charge_;
  std::unique_ptr<void, Release> data_;
  size_t size_ = 0;
};

}  // namespace octavo
