// One limit on the memory of the whole process. Whatever can be large is charged before it is
// allocated. The rest, such as code, gRPC's buffers and what malloc keeps, is found by measuring
// the resident size, and leaves that much less to charge. Thread-safe; nothing here waits.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "absl/status/status.h"

namespace octavo {

enum class MemoryUse : uint8_t { kWeights, kWorking, kRequests, kReplies };

namespace memory_budget {

// There is none at first. From then on, large blocks go back to the system as they are freed.
void SetLimit(size_t bytes);
size_t Limit();

size_t Charged(MemoryUse use);
size_t Resident();
// These two measure afresh: what is resident but not charged, and what is left of the limit.
size_t Uncharged();
size_t Unclaimed();
uint64_t Refusals();

bool IsRefusal(const absl::Status& status);

}  // namespace memory_budget

// The bytes of weights that have been made for one owner, and are still there.
using WeightTally = std::shared_ptr<std::atomic<size_t>>;

// Bytes that count against the limit for as long as this lives. For one thread at a time.
class MemoryCharge {
 public:
  explicit MemoryCharge(MemoryUse use = MemoryUse::kWorking) : use_(use) {}
  MemoryCharge(MemoryCharge&& other) noexcept
      : use_(other.use_), bytes_(std::exchange(other.bytes_, 0)), tally_(std::move(other.tally_)) {}
  MemoryCharge& operator=(MemoryCharge&& other) noexcept;
  ~MemoryCharge() { ShrinkTo(0); }

  // RESOURCE_EXHAUSTED if there is no room. A large charge must leave some for small ones.
  absl::Status GrowTo(size_t bytes);
  void ShrinkTo(size_t bytes);

  size_t bytes() const { return bytes_; }

 private:
  friend MemoryCharge ChargeBuffer(size_t bytes);

  MemoryUse use_;
  size_t bytes_ = 0;
  WeightTally tally_;
};

// While it lives, the buffers that its thread allocates count as weights.
class WeightsScope {
 public:
  WeightsScope();
  WeightsScope(const WeightsScope&) = delete;
  WeightsScope& operator=(const WeightsScope&) = delete;
  ~WeightsScope();

 private:
  bool was_open_;
};

// While it lives, the weights that its thread allocates are added to the tally.
class TallyScope {
 public:
  explicit TallyScope(const WeightTally& tally);
  TallyScope(const TallyScope&) = delete;
  TallyScope& operator=(const TallyScope&) = delete;
  ~TallyScope();

 private:
  const WeightTally* outer_;
};

// For an allocator: throws std::bad_alloc if there is no room.
MemoryCharge ChargeBuffer(size_t bytes);

// RESOURCE_EXHAUSTED, with the budget's figures if it was the budget that refused.
absl::Status OutOfMemory(const std::bad_alloc& failure);

}  // namespace octavo
