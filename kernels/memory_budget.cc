#include "kernels/memory_budget.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <limits>
#include <string_view>
#include <thread>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace octavo {
namespace {

constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();
// Smaller buffers are left to the measurement.
constexpr size_t kLeastChargedBuffer = size_t{64} << 10;
constexpr size_t kBytesPerMeasurement = size_t{4} << 20;
constexpr auto kTrimInterval = std::chrono::milliseconds(20);
constexpr std::string_view kRefusalMark = "octavo/memory";

struct Ledger {
  std::atomic<size_t> limit = kNoLimit;
  std::atomic<size_t> total = 0;
  std::array<std::atomic<size_t>, 4> by_use{};
  // As last measured, and at the start. Charges that are not yet resident would hide the rest.
  std::atomic<size_t> uncharged = 0;
  std::atomic<size_t> least_uncharged = 0;
  std::atomic<size_t> unmeasured = 0;
  std::atomic<std::chrono::steady_clock::time_point> next_trim{};
  std::atomic<uint64_t> refusals = 0;
};

constinit Ledger ledger;
constinit thread_local bool allocates_weights = false;
constinit thread_local const WeightTally* open_tally = nullptr;

// A sixteenth stays free for what grows between two measurements.
bool TryCharge(size_t growth, size_t headroom) {
  const size_t limit = ledger.limit;
  const size_t room = limit - limit / 16;
  size_t total = ledger.total;
  do {
    if (total + ledger.uncharged + headroom + std::min(growth, limit) > room) return false;
  } while (!ledger.total.compare_exchange_weak(total, total + growth));
  return true;
}

// Left alone, malloc keeps much of what has been freed.
void TrimSeldom() {
  const auto now = std::chrono::steady_clock::now();
  auto due = ledger.next_trim.load();
  if (now >= due && ledger.next_trim.compare_exchange_strong(due, now + kTrimInterval)) {
    malloc_trim(0);
  }
}

// By default both thresholds rise with the largest block yet freed. Each thread's heap then keeps
// up to 64 MiB at its end, where malloc_trim does not reach. Yet a heap that keeps less than a few
// requests and replies has to fault each one in again, which doubles the cost of a decoder's step.
void BoundWhatMallocKeeps(size_t limit) {
  constexpr size_t kLeast = size_t{4} << 20;
  const size_t share = limit / 64 / std::max(std::thread::hardware_concurrency(), 1U);
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(std::clamp(share / 4, kLeast, 2 * kLeast)));
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(std::clamp(share, kLeast, 8 * kLeast)));
}

bool ChargeLedger(size_t growth, size_t new_size) {
  const size_t limit = ledger.limit;
  if (limit == kNoLimit) {
    ledger.total += growth;
    return true;
  }
  if ((ledger.unmeasured += growth) >= kBytesPerMeasurement) memory_budget::Uncharged();
  const size_t headroom = std::min(new_size, limit / 16);
  if (TryCharge(growth, headroom)) return true;
  TrimSeldom();
  memory_budget::Uncharged();
  return TryCharge(growth, headroom);
}

absl::Status RefuseCharge(MemoryUse use, size_t bytes) {
  constexpr std::array<std::string_view, 4> kNames = {"weights", "working memory", "the request",
                                                      "the reply"};
  ++ledger.refusals;
  absl::Status status = absl::ResourceExhaustedError(absl::StrCat(
      "there is no room for ", bytes, " bytes of ", kNames[static_cast<size_t>(use)], ": ",
      ledger.total + ledger.uncharged, " are in use, and --max-memory is ", ledger.limit.load()));
  status.SetPayload(kRefusalMark, absl::Cord());
  return status;
}

class OverBudget final : public std::bad_alloc {
 public:
  explicit OverBudget(absl::Status status) : status_(std::move(status)) {}
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

}  // namespace

namespace memory_budget {

void SetLimit(size_t bytes) {
  BoundWhatMallocKeeps(bytes);
  ledger.least_uncharged = 0;
  ledger.least_uncharged = Uncharged();
  ledger.limit = bytes;
}

size_t Limit() { return ledger.limit; }
size_t Charged(MemoryUse use) { return ledger.by_use[static_cast<size_t>(use)]; }
uint64_t Refusals() { return ledger.refusals; }

// The file stays open, so that this also works when descriptors have run out.
size_t Resident() {
  static const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 128> text{};
  size_t pages = 0;
  if (pread(file, text.data(), text.size() - 1, 0) > 0) std::sscanf(text.data(), "%*u %zu", &pages);
  return pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

size_t Uncharged() {
  ledger.unmeasured = 0;
  const size_t resident = Resident();
  const size_t rest = resident - std::min<size_t>(resident, ledger.total);
  return ledger.uncharged = std::max<size_t>(rest, ledger.least_uncharged);
}

size_t Unclaimed() {
  const size_t claimed = Uncharged() + ledger.total;
  return Limit() - std::min(Limit(), claimed);
}

bool IsRefusal(const absl::Status& status) { return status.GetPayload(kRefusalMark).has_value(); }

}  // namespace memory_budget

MemoryCharge& MemoryCharge::operator=(MemoryCharge&& other) noexcept {
  ShrinkTo(0);
  use_ = other.use_;
  bytes_ = std::exchange(other.bytes_, 0);
  tally_ = std::move(other.tally_);
  return *this;
}

absl::Status MemoryCharge::GrowTo(size_t bytes) {
  if (bytes <= bytes_) return absl::OkStatus();
  if (!ChargeLedger(bytes - bytes_, bytes)) return RefuseCharge(use_, bytes);
  ledger.by_use[static_cast<size_t>(use_)] += bytes - std::exchange(bytes_, bytes);
  return absl::OkStatus();
}

void MemoryCharge::ShrinkTo(size_t bytes) {
  if (bytes >= bytes_) return;
  const size_t freed = std::exchange(bytes_, bytes) - bytes;
  if (tally_ != nullptr) *tally_ -= freed;
  ledger.total -= freed;
  ledger.by_use[static_cast<size_t>(use_)] -= freed;
}

WeightsScope::WeightsScope() : was_open_(std::exchange(allocates_weights, true)) {}
WeightsScope::~WeightsScope() { allocates_weights = was_open_; }

TallyScope::TallyScope(const WeightTally& tally) : outer_(std::exchange(open_tally, &tally)) {}
TallyScope::~TallyScope() { open_tally = outer_; }

MemoryCharge ChargeBuffer(size_t bytes) {
  MemoryCharge charge(allocates_weights ? MemoryUse::kWeights : MemoryUse::kWorking);
  if (bytes < kLeastChargedBuffer) return charge;
  if (absl::Status status = charge.GrowTo(bytes); !status.ok()) throw OverBudget(std::move(status));
  if (allocates_weights && open_tally != nullptr) {
    charge.tally_ = *open_tally;
    *charge.tally_ += bytes;
  }
  return charge;
}

absl::Status OutOfMemory(const std::bad_alloc& failure) {
  const auto* refusal = dynamic_cast<const OverBudget*>(&failure);
  return refusal != nullptr ? refusal->status() : absl::ResourceExhaustedError("out of memory");
}

}  // namespace octavo
