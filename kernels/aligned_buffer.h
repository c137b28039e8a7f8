// Uninitialized memory that starts on a cache line.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace octavo {

inline constexpr size_t kAlignment = 64;

class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  explicit AlignedBuffer(size_t bytes) { Reserve(bytes); }

  // Makes room for `bytes`. Growing discards the contents.
  void Reserve(size_t bytes) {
    if (data_ != nullptr && bytes <= size_) return;
    data_.reset();
    data_.reset(operator new(bytes, std::align_val_t{kAlignment}));
    size_ = bytes;
  }

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  size_t size() const { return size_; }

 private:
  struct Release {
    void operator()(void* data) const { operator delete(data, std::align_val_t{kAlignment}); }
  };
  std::unique_ptr<void, Release> data_;
  size_t size_ = 0;
};

}  // namespace octavo
