#include "kernels/onednn/integer_product.h"

#include <algorithm>
#include <cmath>
#include <dnnl.hpp>
#include <mutex>
#include <new>
#include <optional>
#include <vector>

#include "kernels/cpu/bands.h"
#include "kernels/cpu/requantize.h"
#include "kernels/errors.h"
#include "kernels/parallel.h"
#include "kernels/reference/product.h"

namespace octavo::onednn {
namespace {

// Only padding and dilation far beyond the input come near this.
constexpr int64_t kMaxTileBytes = int64_t{256} << 20;

constexpr int64_t kSumsPerThread = 8192;

absl::Status CheckTile(const ProductShape& tile) {
  double bytes = static_cast<double>(tile.batch) * std::max<int64_t>(tile.input_channels(), 1);
  for (const WindowAxis& axis : tile.window.axes) bytes *= axis.input;
  if (bytes <= kMaxTileBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the padded input under the window would take ",
                                                   bytes, " bytes; the limit is ", kMaxTileBytes));
}

// While it lives, a product too small to repay waking other threads does not use them.
class ThreadLimit {
 public:
  explicit ThreadLimit(const ProductShape& shape) : threads_(KernelThreads()) {
    const double products = 1.0 * shape.positions() * shape.channels() * (shape.depth() + 16);
    is_lowered_ = threads_ > 1 && products < 1 << 20;
    if (is_lowered_) SetKernelThreads(1);
  }
  ~ThreadLimit() {
    if (is_lowered_) SetKernelThreads(threads_);
  }

 private:
  int threads_;
  bool is_lowered_;
};

// No exception may leave a parallel loop.
template <typename Work>
absl::Status Guarded(const Work& work) {
  try {
    return work();
  } catch (const dnnl::error& error) {
    return absl::InternalError(absl::StrCat("oneDNN: ", error.what()));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

struct Workspace {
  AlignedBuffer tile;
  AlignedBuffer sums;
  std::vector<Segment> segments;
  cpu::ChannelTerms terms;
};

// One thread's share of one run.
class BandRunner {
 public:
  BandRunner(const ProductShape& shape, const PackedWeights& weights,
             const ProductOperands& operands, const Epilogue& epilogue, Workspace& workspace)
      : shape_(shape),
        weights_(weights),
        operands_(operands),
        epilogue_(epilogue),
        work_(workspace) {
    const double room = INT32_MAX - weights.rows().sum_bound;
    const auto is_large = [room](int32_t bias) { return std::fabs(bias) > room; };
    if (std::ranges::none_of(operands.integer_bias, is_large)) return;
    for (int64_t c = 0; c < shape.channels(); ++c) {
      const int32_t bias = ValueFor(operands.integer_bias, c, shape.channels(), 0);
      if (is_large(bias)) large_biases_.push_back({c, bias});
    }
  }

  absl::Status Run(const cpu::Bands& bands, int64_t index, const ExactSums& exact_sums) {
    const cpu::Band band = bands[index];
    const int64_t channels = shape_.channels();
    work_.sums.Reserve(band.tile.positions() * channels * sizeof(int32_t) + cpu::kSlack);
    FindSegments(band);
    exact_sums.Compute(band.tile, bands.Gather(band, operands_, work_.tile), weights_,
                       work_.segments, work_.sums.data<int32_t>());
    for (const Segment& segment : work_.segments) {
      int32_t* const sums = work_.sums.data<int32_t>() + segment.begin * channels;
      SetTerms(segment);
      if (!IsScaled()) {
        ABSL_RETURN_IF_ERROR(CheckBias(sums, segment.end - segment.begin));
      }
      const int64_t first = band.first_position + segment.begin;
      // Other threads are free only if this is the one band.
      ParallelFor(segment.end - segment.begin, kSumsPerThread / channels,
                  [&](int64_t begin, int64_t end) {
                    cpu::Requantize(sums + begin * channels, end - begin,
                                    (first + begin) * channels, work_.terms, operands_, epilogue_);
                  });
    }
    return absl::OkStatus();
  }

 private:
  // One that might take a sum out of int32.
  struct LargeBias {
    int64_t channel;
    int32_t value;
  };

  bool IsScaled() const { return !operands_.scales.empty() && epilogue_.integer_stages == nullptr; }

  void FindSegments(const cpu::Band& band) {
    const int64_t total = shape_.positions();
    const int64_t run = total / std::max<int64_t>({std::ssize(operands_.input_zero_points),
                                                   std::ssize(operands_.input_scales), 1});
    work_.segments.clear();
    for (int64_t begin = 0; begin < band.tile.positions(); begin = work_.segments.back().end) {
      const int64_t position = band.first_position + begin;
      const uint8_t zero_point =
          ValueFor<uint8_t>(operands_.input_zero_points, position, total, 0) ^
          SignFlip(operands_.input_type);
      work_.segments.push_back(
          {begin, std::min(begin + run - position % run, band.tile.positions()), zero_point,
           ValueFor(operands_.input_scales, position, total, 1.0F)});
    }
  }

  void SetTerms(const Segment& segment) {
    cpu::ChannelTerms& terms = work_.terms;
    const auto move_to_float = [&](const auto& move) {
      if (!IsScaled()) return;
      for (const LargeBias& bias : large_biases_) {
        for (int64_t i = bias.channel; i < terms.period; i += terms.channels) move(i, bias.value);
      }
    };
    if (!current_ || current_->input_scale != segment.input_scale) {
      cpu::SetScales(shape_, operands_, epilogue_, segment.input_scale, terms);
      move_to_float([&](int64_t i, int32_t bias) {
        terms.addends.data<float>()[i] +=
            static_cast<float>(bias) * terms.input_scale * terms.multipliers.data<float>()[i];
        terms.has_addends = true;
      });
    }
    if (!current_ || current_->zero_point != segment.zero_point ||
        current_->floor != segment.floor) {
      const cpu::WeightRows& rows = weights_.rows();
      cpu::SetOffsets(operands_.integer_bias, segment.zero_point, rows.centred_sums.data(),
                      segment.floor, rows.row_sums.data(), terms);
      move_to_float([&](int64_t i, int32_t bias) { terms.offsets.data<uint32_t>()[i] -= bias; });
    }
    current_ = segment;
  }

  absl::Status CheckBias(const int32_t* sums, int64_t positions) const {
    const int64_t channels = shape_.channels();
    for (const auto [c, bias] : large_biases_) {
      for (int64_t i = c; i < positions * channels; i += channels) {
        const int64_t sum = int64_t{static_cast<int32_t>(
                                sums[i] + work_.terms.offsets.data<uint32_t>()[c] - bias)} +
                            bias;
        if (!std::in_range<int32_t>(sum)) return reference::SumOverflow(sum, c);
      }
    }
    return absl::OkStatus();
  }

  const ProductShape& shape_;
  const PackedWeights& weights_;
  const ProductOperands& operands_;
  const Epilogue& epilogue_;
  Workspace& work_;
  std::vector<LargeBias> large_biases_;
  // The segment that the terms were last set for.
  std::optional<Segment> current_;
};

}  // namespace

absl::StatusOr<SumDescription> IntegerProduct::Prepare(const PackedWeights* weights) const {
  const ThreadLimit limit(shape_);
  const cpu::Bands bands(shape_, sums_.RuleFor(shape_, weights), KernelThreads());
  ABSL_RETURN_IF_ERROR(CheckTile(bands[0].padded));
  if (weights != nullptr && weights->rows().sum_bound > INT32_MAX) {
    return SumDescription{"int64 loop", "int64 sums, checked for overflow"};
  }
  SumDescription description;
  absl::Status status;
  // The loop makes the primitive for as many threads as Run will give it.
  ParallelFor(bands.count(), 1, [&](int64_t begin, int64_t /*end*/) {
    if (begin != 0) return;
    status = Guarded([&] {
      description = sums_.Prepare(bands[0].tile, weights);
      return absl::OkStatus();
    });
  });
  ABSL_RETURN_IF_ERROR(status);
  return description;
}

absl::Status IntegerProduct::Run(const PackedWeights& weights, const ProductOperands& operands,
                                 int64_t copies) const {
  ProductShape shape = shape_;
  shape.batch *= copies;
  const cpu::WeightRows& rows = weights.rows();
  if (rows.sum_bound > INT32_MAX) {
    return reference::IntegerProduct(shape, {DataType::kInt8, rows.rows, rows.zero_points},
                                     operands, epilogue_);
  }
  const ThreadLimit limit(shape);
  const cpu::Bands bands(shape, sums_.RuleFor(shape, &weights), KernelThreads());
  ABSL_RETURN_IF_ERROR(CheckTile(bands[0].padded));

  std::mutex mutex;
  absl::Status status;
  int64_t failed_at = bands.count();
  ParallelFor(bands.count(), 1, [&](int64_t begin, int64_t end) {
    const absl::Status result = Guarded([&]() -> absl::Status {
      thread_local Workspace workspace;
      BandRunner runner(shape, weights, operands, epilogue_, workspace);
      for (int64_t band = begin; band < end; ++band) {
        ABSL_RETURN_IF_ERROR(runner.Run(bands, band, sums_));
      }
      return absl::OkStatus();
    });
    if (result.ok()) return;
    const std::scoped_lock lock(mutex);
    if (begin < failed_at) std::tie(failed_at, status) = std::pair(begin, result);
  });
  return status;
}

}  // namespace octavo::onednn
