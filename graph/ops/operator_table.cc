#include <limits>
#include <vector>

#include "graph/ops/registry.h"

namespace octavo {

#define OPERATOR(domain, type, least, most, limits, ...) \
  absl::Status Lower##__VA_ARGS__##type(Lowering&);
#include "graph/ops/operators.inc"
#undef OPERATOR

std::span<const OperatorEntry> OperatorTable() {
  [[maybe_unused]] constexpr std::string_view kOnnx;
  [[maybe_unused]] constexpr int kMany = std::numeric_limits<int>::max();
  static const std::vector<OperatorEntry> table = {
#define OPERATOR(domain, type, least, most, limits, ...) \
  {domain, #type, least, most, Lower##__VA_ARGS__##type, limits},
#include "graph/ops/operators.inc"
#undef OPERATOR
  };
  return table;
}

}  // namespace octavo
