// Things made from a model's constants, such as packed weights, shared between its plans. An entry
// lives as long as somebody holds it. Thread-safe, and nobody waits while an entry is made.
//
// The key is the recipe itself, so it cannot leave out anything that the result depends on:
//
//   struct Panels {
//     Tensor source;
//     int64_t width;
//     bool operator==(const Panels&) const = default;
//     absl::StatusOr<AlignedBuffer> Make() const;
//   };
//   ABSL_ASSIGN_OR_RETURN(auto packed, cache.Get(Panels{weights, 16}));
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <typeinfo>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "kernels/errors.h"
#include "kernels/tensor.h"

namespace octavo {

namespace product {
struct SumKernel;
}

class WeightCache {
 public:
  explicit WeightCache(const product::SumKernel* forced_kernel = nullptr)
      : forced_kernel_(forced_kernel) {}

  // What integer weights are to be packed for; see ProgramOptions.
  const product::SumKernel* forced_kernel() const { return forced_kernel_; }

  template <typename Recipe>
  using ResultOf = decltype(std::declval<const Recipe&>().Make())::value_type;

  // What an equal recipe made, if somebody still holds it, or else what this one makes. The recipe
  // lives as long as its result, which may therefore point into it.
  template <typename Recipe>
  absl::StatusOr<std::shared_ptr<const ResultOf<Recipe>>> Get(Recipe recipe) {
    const size_t hash = HashOfSample(recipe.source);
    const auto wanted = std::make_shared<EntryOf<Recipe>>(std::move(recipe));
    std::shared_ptr<const Entry> entry = Find(hash, *wanted);
    if (entry == nullptr) {
      ABSL_ASSIGN_OR_RETURN(ResultOf<Recipe> made, wanted->recipe.Make());
      wanted->result.emplace(std::move(made));
      entry = Insert(hash, wanted);
    }
    return std::shared_ptr<const ResultOf<Recipe>>(
        entry, &*static_cast<const EntryOf<Recipe>&>(*entry).result);
  }

 private:
  struct Entry {
    virtual ~Entry() = default;
    virtual bool Matches(const Entry& other) const = 0;
  };

  template <typename Recipe>
  struct EntryOf final : Entry {
    explicit EntryOf(Recipe made_by) : recipe(std::move(made_by)) {}
    bool Matches(const Entry& other) const override {
      return typeid(other) == typeid(*this) && static_cast<const EntryOf&>(other).recipe == recipe;
    }

    const Recipe recipe;
    std::optional<ResultOf<Recipe>> result;
  };

  static size_t HashOfSample(const Tensor& tensor);
  std::shared_ptr<const Entry> Find(size_t hash, const Entry& wanted);
  // Returns an equal entry instead, if another thread was quicker.
  std::shared_ptr<const Entry> Insert(size_t hash, std::shared_ptr<const Entry> entry);
  std::shared_ptr<const Entry> FindLocked(size_t hash, const Entry& wanted) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const product::SumKernel* forced_kernel_;
  absl::Mutex mutex_;
  std::multimap<size_t, std::weak_ptr<const Entry>> entries_ ABSL_GUARDED_BY(mutex_);
  size_t sweep_at_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace octavo
