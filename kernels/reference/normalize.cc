#include "kernels/reference/normalize.h"

#include <algorithm>
#include <cmath>

namespace octavo::reference {
namespace {

Tensor TransformSets(const Tensor& input, SetOf set_of,
                     absl::FunctionRef<void(std::vector<double>&)> transform) {
  std::vector<std::vector<int64_t>> sets(input.count());
  for (int64_t i = 0; i < input.count(); ++i) sets[set_of(i)].push_back(i);
  Tensor output = Tensor::Allocate(input.info());
  for (const std::vector<int64_t>& set : sets) {
    std::vector<double> values(set.size());
    for (size_t i = 0; i < set.size(); ++i) values[i] = input.data<float>()[set[i]];
    if (!set.empty()) transform(values);
    for (size_t i = 0; i < set.size(); ++i) {
      output.mutable_data<float>()[set[i]] = static_cast<float>(values[i]);
    }
  }
  return output;
}

}  // namespace

Tensor Softmax(const Tensor& input, SetOf set_of, bool log) {
  return TransformSets(input, set_of, [&](std::vector<double>& values) {
    const double most = std::ranges::max(values);
    double sum = 0;
    for (const double x : values) sum += std::exp(x - most);
    for (double& x : values) x = log ? x - most - std::log(sum) : std::exp(x - most) / sum;
  });
}

Tensor Standardize(const Tensor& input, SetOf set_of, double epsilon) {
  return TransformSets(input, set_of, [&](std::vector<double>& values) {
    const auto count = static_cast<double>(values.size());
    double mean = 0;
    double variance = 0;
    for (const double x : values) mean += x / count;
    for (const double x : values) variance += (x - mean) * (x - mean) / count;
    for (double& x : values) x = (x - mean) / std::sqrt(variance + epsilon);
  });
}

}  // namespace octavo::reference
