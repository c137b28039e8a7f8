#include "graph/sequence.h"

#include <utility>

#include "graph/dynamic_op.h"

namespace octavo {

std::span<const Tensor> Sequence::items() const {
  if (store_ == nullptr) return {};
  return {store_->items.data(), static_cast<size_t>(size_)};
}

absl::Status Sequence::Insert(int64_t position, Tensor tensor, DynamicContext& context) {
  if (tensor.type() != type_) {
    return Invalid("a tensor of ", tensor.type(), " cannot join a sequence of ", type_);
  }
  if (store_ != nullptr && !is_shared()) store_->items.resize(size_);
  const bool fits = store_ != nullptr && std::ssize(store_->items) == size_ &&
                    store_->items.size() < store_->items.capacity();
  if (!fits || (position < size_ && is_shared())) {
    ABSL_RETURN_IF_ERROR(MoveToNewStore(context));
  }
  store_->items.insert(store_->items.begin() + position, std::move(tensor));
  ++size_;
  return absl::OkStatus();
}

absl::Status Sequence::Append(Tensor tensor, DynamicContext& context) {
  return Insert(size_, std::move(tensor), context);
}

absl::Status Sequence::Erase(int64_t position, DynamicContext& context) {
  if (is_shared() && position < size_ - 1) {
    ABSL_RETURN_IF_ERROR(MoveToNewStore(context));
  }
  if (!is_shared()) store_->items.erase(store_->items.begin() + position);
  --size_;
  return absl::OkStatus();
}

absl::Status Sequence::MoveToNewStore(DynamicContext& context) {
  // A Tensor and a shape of a few axes.
  constexpr int64_t kBytesPerItem = 96;
  const int64_t capacity = 2 * size_ + 2;
  auto store = std::make_shared<Store>();
  ABSL_ASSIGN_OR_RETURN(store->charge,
                        context.Allocate({DataType::kUint8, {capacity, kBytesPerItem}}));
  store->items.reserve(capacity);
  store->items.assign(items().begin(), items().end());
  store_ = std::move(store);
  return absl::OkStatus();
}

}  // namespace octavo
