// A list of tensors of one type, which belongs to one request and so to one thread.
//
// Copies share a store, of which each sees a prefix. So copying takes constant time, and so does
// appending, unless another copy has appended first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/tensor.h"

namespace octavo {

class DynamicContext;

class Sequence {
 public:
  explicit Sequence(DataType type) : type_(type) {}

  DataType type() const { return type_; }
  int64_t size() const { return size_; }
  // Valid until this sequence, or a copy, changes.
  std::span<const Tensor> items() const;

  // The position is in range. The store counts against the context's limit of memory.
  absl::Status Insert(int64_t position, Tensor tensor, DynamicContext& context);
  absl::Status Append(Tensor tensor, DynamicContext& context);
  absl::Status Erase(int64_t position, DynamicContext& context);

 private:
  struct Store {
    std::vector<Tensor> items;
    // Never touched: it stands for `items` in the request's memory.
    Tensor charge;
  };

  bool is_shared() const { return store_.use_count() > 1; }
  absl::Status MoveToNewStore(DynamicContext& context);

  DataType type_;
  int64_t size_ = 0;
  std::shared_ptr<Store> store_;
};

}  // namespace octavo
