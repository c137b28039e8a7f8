// Things made from a model's constants, such as packed weights, shared between its plans. An entry
// lives as long as some plan holds it. Thread-safe.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/tensor.h"

namespace octavo {

class WeightCache {
 public:
  // Returns what `make` gave for the same `sources` and `recipe`, calling it if nobody holds that
  // any more. `recipe` must determine T and everything else that `make` depends on. Large sources
  // match by identity and small ones by content. `make` returns StatusOr<shared_ptr<const T>>.
  template <typename T, typename Make>
  absl::StatusOr<std::shared_ptr<const T>> Get(std::vector<Tensor> sources, std::string_view recipe,
                                               Make make) {
    absl::StatusOr<Erased> entry = GetErased(std::move(sources), recipe, [&] {
      return absl::StatusOr<Erased>(absl::StatusOr<std::shared_ptr<const T>>(make()));
    });
    if (!entry.ok()) return entry.status();
    return std::static_pointer_cast<const T>(*entry);
  }

 private:
  using Erased = std::shared_ptr<const void>;

  absl::StatusOr<Erased> GetErased(std::vector<Tensor> sources, std::string_view recipe,
                                   const std::function<absl::StatusOr<Erased>()>& make);

  // Held while making an entry, so that two plans never pack the same weights at once.
  std::recursive_mutex mutex_;
  std::map<std::string, std::weak_ptr<const void>> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace octavo
