#include "kernels/product/finisher.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/errors.h"
#include "kernels/parallel.h"
#include "kernels/reference/product.h"

namespace octavo::product {
namespace {

constexpr int64_t kSumsPerThread = 8192;

// The sign of a zero reaches the output.
bool HaveSameBits(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

// Whether they differ at most in their data, its zero point and its scale.
bool FinishAlike(const Part& a, const Part& b) {
  const auto same = [](auto x, auto y) { return x.data() == y.data() && x.size() == y.size(); };
  const ProductOperands& x = a.operands;
  const ProductOperands& y = b.operands;
  return a.epilogue == b.epilogue && same(x.integer_bias, y.integer_bias) &&
         same(x.scales, y.scales) && same(x.bias, y.bias) &&
         x.input_scales.empty() == y.input_scales.empty() &&
         (x.residual == nullptr) == (y.residual == nullptr);
}

// The elements of `whole` from number `first` on.
Stretch Rest(const Stretch& whole, int64_t first, const Epilogue& epilogue) {
  const size_t residual_size = whole.residual == nullptr ? 0 : ElementSize(epilogue.residual.type);
  return {whole.sums + first, whole.count - first, whole.residual + first * residual_size,
          whole.output + first * ElementSize(epilogue.output.type), whole.input_scale};
}

}  // namespace

absl::Status Finisher::Finish(int32_t* sums, std::span<const Segment> segments,
                              std::span<const Place> places) {
  const int64_t channels = terms_.channels;
  for (size_t i = 0; i < segments.size(); ++i) {
    const Segment& segment = segments[i];
    const auto& [shape, epilogue, operands] = *places[i].part;
    SetTerms(segment, places[i], segments.back().end);
    const int64_t first = places[i].first_position * channels;
    const size_t residual_size =
        operands.residual == nullptr ? 0 : ElementSize(epilogue->residual.type);
    const Stretch stretch{
        sums + segment.begin * channels, (segment.end - segment.begin) * channels,
        static_cast<const uint8_t*>(operands.residual) + first * residual_size,
        static_cast<uint8_t*>(operands.output) + first * ElementSize(epilogue->output.type),
        FoldsInputScale(*epilogue) ? 1 : places[i].input_scale};
    if (!IsScaled()) {
      ABSL_RETURN_IF_ERROR(CheckBias(stretch));
    }
    if (!pending_.empty()) {
      const Stretch next = Rest(pending_.back(), pending_.back().count, *epilogue);
      if (next.output == stretch.output && next.residual == stretch.residual &&
          HaveSameBits(next.input_scale, stretch.input_scale)) {
        pending_.back().count += stretch.count;
        continue;
      }
    }
    pending_.push_back(stretch);
  }
  Flush();
  return absl::OkStatus();
}

void Finisher::Flush() {
  if (pending_.empty()) return;
  const int64_t channels = terms_.channels;
  const auto requantize = [&](std::span<const Stretch> stretches) {
    Requantize(stretches, terms_, part_->operands, *part_->epilogue);
  };
  // Other threads are free only if this is the one band.
  if (pending_.size() > 1) {
    ParallelFor(std::ssize(pending_), kSumsPerThread / pending_[0].count,
                [&](int64_t begin, int64_t end) {
                  requantize(std::span(pending_).subspan(begin, end - begin));
                });
  } else {
    ParallelFor(pending_[0].count / channels, kSumsPerThread / channels,
                [&](int64_t begin, int64_t end) {
                  Stretch rows = Rest(pending_[0], begin * channels, *part_->epilogue);
                  rows.count = (end - begin) * channels;
                  requantize({&rows, 1});
                });
  }
  pending_.clear();
}

void Finisher::SetTerms(const Segment& segment, const Place& place, int64_t tile_positions) {
  const bool is_new = part_ == nullptr || !FinishAlike(*part_, *place.part);
  const bool folds_scale = FoldsInputScale(*place.part->epilogue);
  const bool has_new_scale = is_new || ((folds_scale || !large_biases_.empty()) &&
                                        !HaveSameBits(input_scale_, place.input_scale));
  // Without weight zero points, only the floor's distance from the zero point matters.
  const bool has_new_offset =
      is_new || segment_.zero_point - segment_.floor != segment.zero_point - segment.floor ||
      (segment_.floor != segment.floor && !rows_.zero_points.empty());
  if (!has_new_scale && !has_new_offset) return;
  Flush();
  part_ = place.part;
  input_scale_ = place.input_scale;
  segment_ = segment;
  if (is_new) {
    FindLargeBiases();
    SetPeriod(std::max(part_->shape->positions(), tile_positions), terms_);
  }

  const auto move_to_float = [&](const auto& move) {
    if (!IsScaled()) return;
    for (const LargeBias& bias : large_biases_) {
      for (int64_t i = bias.channel; i < terms_.period; i += terms_.channels) move(i, bias.value);
    }
  };
  if (has_new_scale) {
    SetScales(part_->operands, *part_->epilogue, input_scale_, terms_);
    move_to_float([&](int64_t i, int32_t bias) {
      terms_.addends[i] +=
          static_cast<float>(bias) * (folds_scale ? 1 : input_scale_) * terms_.multipliers[i];
      terms_.has_addends = true;
    });
  }
  if (has_new_offset) {
    SetOffsets(part_->operands.integer_bias, segment.zero_point, rows_.centred_sums.data(),
               segment.floor, rows_.row_sums.data(), terms_);
    move_to_float([&](int64_t i, int32_t bias) { terms_.offsets[i] -= bias; });
  }
}

void Finisher::FindLargeBiases() {
  large_biases_.clear();
  const std::span biases = part_->operands.integer_bias;
  const auto room = static_cast<uint32_t>(INT32_MAX - rows_.sum_bound);
  const auto is_large = [room](int32_t bias) { return bias + room > 2 * room; };
  // With no early exit, the compiler vectorizes this.
  if (std::ranges::count_if(biases, is_large) == 0) return;
  for (int64_t c = 0; c < terms_.channels; ++c) {
    const int32_t bias = biases[biases.size() == 1 ? 0 : c];
    if (is_large(bias)) large_biases_.push_back({c, bias});
  }
}

bool Finisher::IsScaled() const {
  return !part_->operands.scales.empty() && part_->epilogue->integer_stages == nullptr;
}

absl::Status Finisher::CheckBias(const Stretch& stretch) const {
  for (const auto [c, bias] : large_biases_) {
    for (int64_t i = c; i < stretch.count; i += terms_.channels) {
      const int64_t sum =
          int64_t{static_cast<int32_t>(stretch.sums[i] + terms_.offsets[c] - bias)} + bias;
      if (!std::in_range<int32_t>(sum)) return reference::SumOverflow(sum, c);
    }
  }
  return absl::OkStatus();
}

}  // namespace octavo::product
