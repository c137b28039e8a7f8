#include "kernels/product/packed_weights.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "kernels/product/gather.h"

namespace octavo::product {
namespace {

bool IsCandidate(const SumKernel& kernel, const ProductShape& form, const WeightRows& rows,
                 const KernelChoice& choice) {
  return kernel.suits_cpu(onednn::DetectIsa()) && kernel.can_sum(form, rows) &&
         kernel.set_up <= choice.max_set_up && (choice.only == nullptr || choice.only == &kernel);
}

constexpr std::string_view kZeroPointNote = ", zero points by input sums";

bool NeedsInputSums(const SumKernel& kernel, const WeightRows& rows) {
  return !rows.zero_points.empty() && !kernel.subtracts_zero_points;
}

}  // namespace

Candidates::Candidates(const ProductShape& form, const WeightRows& rows, const KernelChoice& choice)
    : form_(form), rows_(rows), forced_(choice.forced) {
  absl::InlinedVector<const SumKernel*, 8> kernels;
  if (forced_ != nullptr && forced_->can_sum(form, rows)) kernels.push_back(forced_);
  for (const SumKernel* kernel : SumKernels()) {
    if (kernel != forced_ && IsCandidate(*kernel, form, rows, choice)) kernels.push_back(kernel);
  }
  list_ = std::vector<Candidate>(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i) list_[i].kernel = kernels[i];
}

const PackedKernel* Candidates::Packed(size_t index) const {
  const Candidate& candidate = list_[index];
  std::call_once(candidate.is_packed, [&] {
    const WeightsScope weights;
    candidate.packed = candidate.kernel->pack(form_, rows_);
  });
  return candidate.packed.get();
}

size_t Candidates::Choose(const ProductShape& shape) const {
  for (size_t index = 0;; ++index) {
    const SumKernel* kernel = list_[index].kernel;
    const bool is_due = kernel == forced_ || index + 1 == list_.size();
    if ((is_due || kernel->gains(shape, rows_)) && Packed(index) != nullptr) {
      return index;
    }
  }
}

void Candidates::Sum(size_t chosen, Tile tile) const {
  for (;; ++chosen) {
    tile.is_forced = list_[chosen].kernel == forced_;
    tile.is_last = chosen + 1 == list_.size();
    const PackedKernel* packed = Packed(chosen);
    if (packed != nullptr && packed->Sum(tile)) break;
  }
  if (NeedsInputSums(*list_[chosen].kernel, rows_)) {
    SubtractWeightZeroPoints(tile.shape, tile.input, rows_, tile.sums, tile.workspace);
  }
}

size_t Candidates::Usual(size_t chosen) const {
  for (;; ++chosen) {
    const SumKernel* kernel = list_[chosen].kernel;
    if ((kernel == forced_ || !kernel->needs_sparse_data) && Packed(chosen) != nullptr) {
      return chosen;
    }
  }
}

Description Candidates::Prepare(size_t chosen, const ProductShape& tile) const {
  for (;; ++chosen) {
    chosen = Usual(chosen);
    const SumKernel& kernel = *list_[chosen].kernel;
    Description description = Describe(kernel, {});
    if (!Packed(chosen)->Prepare(tile, description)) continue;
    if (NeedsInputSums(kernel, rows_)) description.exactness += kZeroPointNote;
    return description;
  }
}

PackedWeights::PackedWeights(const ProductShape& shape, Tensor values,
                             std::span<const int32_t> zero_points, const KernelChoice& choice)
    : rows_(MakeWeightRows(shape, {values.type(), values.data(), zero_points})),
      in_place_(shape, rows_, choice),
      unfolded_(Unfolded(shape), rows_, choice) {
  if (rows_.rows == values.data<int8_t>()) values_ = std::move(values);
}

std::unique_ptr<const PackedWeights> PackedWeights::InOneForm(
    const Tensor& matrix, std::span<const int32_t> zero_points) {
  const ProductShape shape{.group_inputs = matrix.shape()[0], .group_outputs = matrix.shape()[1]};
  const auto kernel = std::ranges::find_if(SumKernels(), [&](const SumKernel* row) {
    return row->can_stand_alone && IsCandidate(*row, shape, {}, {});
  });
  if (kernel == SumKernels().end()) return nullptr;
  auto weights =
      std::make_unique<PackedWeights>(shape, matrix, zero_points, KernelChoice{.only = *kernel});
  // Sums in int64 are made from the rows.
  if (weights->rows_.sum_bound > INT32_MAX || weights->in_place_.Packed(0) == nullptr) {
    return nullptr;
  }
  weights->rows_.rows = nullptr;
  weights->rows_.storage = {};
  weights->values_ = {};
  return weights;
}

Description Describe(const SumKernel& kernel, const WeightRows& rows) {
  Description description{std::string(kernel.name), std::string(kernel.exactness)};
  if (NeedsInputSums(kernel, rows)) description.exactness += kZeroPointNote;
  return description;
}

Description DescribeLikelyKernel(const ProductShape& shape, const KernelChoice& choice) {
  const WeightRows ordinary;
  if (choice.forced != nullptr && choice.forced->can_sum(shape, ordinary)) {
    return Describe(*choice.forced, ordinary);
  }
  for (const SumKernel* kernel : SumKernels()) {
    if (IsCandidate(*kernel, shape, ordinary, choice) && !kernel->needs_sparse_data &&
        kernel->gains(shape, ordinary)) {
      return Describe(*kernel, ordinary);
    }
  }
  return {};
}

}  // namespace octavo::product
