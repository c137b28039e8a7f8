#include "graph/ops/microsoft/key_cache.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>

#include "graph/ops/float_checks.h"
#include "graph/ops/operands.h"

namespace octavo {
namespace {

enum CacheInput : uint8_t { kLastKeys, kTotalLength, kNewHeads, kCacheExtra, kSinkScores };

struct CacheLengths {
  int64_t batch = 0;
  int64_t fresh = 0;
  // Of the longest entry, with its new tokens.
  int64_t total = 0;

  static absl::StatusOr<CacheLengths> Read(const Operands& inputs) {
    const Operand& heads = inputs[kNewHeads];
    if (heads.type != DataType::kFloat32) {
      return Unsupported("type ", heads.type, " is not supported; use float32");
    }
    CacheLengths lengths{heads.shape[0], heads.shape[2]};
    ABSL_ASSIGN_OR_RETURN(lengths.total, ReadInt(inputs[kTotalLength], "total_sequence_length"));
    if (lengths.total < lengths.fresh || lengths.total > kMaxElements) {
      return Invalid("'total_sequence_length' is ", lengths.total, " but must count the ",
                     lengths.fresh, " new tokens and their past");
    }
    if (const Operand& last = inputs[kLastKeys];
        last.type != DataType::kInt32 || last.count() != lengths.batch) {
      return Invalid("'seqlens_k' is ", FormatInfo(last), " but must be int32[", lengths.batch,
                     "]");
    }
    return lengths;
  }

  // The new tokens of a first prompt may end in padding, and have no past.
  int64_t End(const RunArgs& run, int64_t entry) const {
    return int64_t{run.input<int32_t>(kLastKeys)[entry]} + 1;
  }
  int64_t Past(const RunArgs& run, int64_t entry) const {
    return total == fresh ? 0 : End(run, entry) - fresh;
  }

  absl::Status Check(const RunArgs& run, int64_t most_past = kMaxElements) const {
    for (int64_t entry = 0; entry < batch; ++entry) {
      const int64_t end = End(run, entry);
      if (end < 1 || end > total || Past(run, entry) < 0 || Past(run, entry) > most_past) {
        return Invalid("'seqlens_k' has ", end - 1, ", which does not fit ", fresh,
                       " new tokens, their past and a total length of ", total);
      }
    }
    return absl::OkStatus();
  }
};

class CacheOp : public Op {
 public:
  OpTraits traits() const final { return {.constant_inputs = Inputs(kTotalLength)}; }
};

class CachePositionsOp final : public CacheOp {
 public:
  std::string_view name() const override { return "CachePositions"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const CacheLengths lengths, CacheLengths::Read(inputs));
    const TensorInfo result{DataType::kInt64, {lengths.batch, lengths.fresh}};
    if (const Operand& stated = inputs[kCacheExtra];
        stated.present && (stated.type != result.type || stated.rank() != 2 ||
                           stated.shape[0] != lengths.batch || stated.shape[1] < lengths.fresh)) {
      return Invalid("'position_ids' is ", FormatInfo(stated), " but must be ", FormatInfo(result));
    }
    return TensorInfos{result};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const CacheLengths lengths, CacheLengths::Read(args.inputs));
    const int64_t width = args.inputs[kCacheExtra].present ? args.inputs[kCacheExtra].shape[1] : 0;
    return Kernel{[lengths, width](const RunArgs& run) {
      const auto* stated = run.input<int64_t>(kCacheExtra);
      for (int64_t entry = 0; entry < lengths.batch; ++entry) {
        int64_t* row = run.output<int64_t>() + entry * lengths.fresh;
        if (stated == nullptr) {
          std::iota(row, row + lengths.fresh, lengths.Past(run, entry));
        } else if (lengths.total == lengths.fresh) {
          std::iota(row, row + lengths.fresh, std::min(stated[0], kMaxElements));
        } else {
          std::copy_n(stated + entry * width, lengths.fresh, row);
        }
      }
      return lengths.Check(run);
    }};
  }
};

class CacheAppendOp final : public CacheOp {
 public:
  std::string_view name() const override { return "CacheAppend"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const CacheLengths lengths, CacheLengths::Read(inputs));
    Shape shape = inputs[kNewHeads].shape;
    const Operand& past = inputs[kCacheExtra];
    shape[2] = past.rank() == 4 ? past.shape[2] : 0;
    if (past.present && (past.type != DataType::kFloat32 || past.shape != shape)) {
      return Invalid("a past of ", FormatInfo(past), " does not fit new heads of ",
                     FormatInfo(inputs[kNewHeads]));
    }
    shape[2] = std::max(shape[2], lengths.total);
    return TensorInfos{{DataType::kFloat32, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const CacheLengths lengths, CacheLengths::Read(args.inputs));
    const int64_t held = args.inputs[kCacheExtra].present ? args.inputs[kCacheExtra].shape[2] : 0;
    const auto append = [=, shape = args.outputs[0].shape](const RunArgs& run) -> absl::Status {
      ABSL_RETURN_IF_ERROR(lengths.Check(run, held));
      const int64_t fresh = lengths.fresh * shape[3];
      const int64_t whole = shape[2] * shape[3];
      for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
        const int64_t kept = lengths.Past(run, head / shape[1]) * shape[3];
        float* to = run.output<float>() + head * whole;
        to = std::copy_n(run.input<float>(kCacheExtra) + head * held * shape[3], kept, to);
        to = std::copy_n(run.input<float>(kNewHeads) + head * fresh, fresh, to);
        std::fill_n(to, whole - kept - fresh, 0.0F);
      }
      return absl::OkStatus();
    };
    return Kernel{.run = append, .implementation = "copy"};
  }
};

class CacheMaskOp final : public CacheOp {
 public:
  explicit CacheMaskOp(const CacheView& view) : view_(view) {}

  std::string_view name() const override { return "CacheMask"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const CacheLengths lengths, CacheLengths::Read(inputs));
    Shape shape = {lengths.batch, inputs[kNewHeads].shape[1], lengths.fresh, lengths.total};
    const Operand& bias = inputs[kCacheExtra];
    const Shape& x = bias.shape;
    if (bias.present &&
        (bias.type != DataType::kFloat32 || x.size() != 4 || (x[0] != 1 && x[0] != shape[0]) ||
         (x[1] != 1 && x[1] != shape[1]) || x[2] != shape[2] || x[3] < shape[3])) {
      return Invalid("'attention_bias' is ", FormatInfo(bias), " but must be float32 ",
                     FormatShape(shape), ", or have 1 for either of the first two sizes");
    }
    const Operand& sinks = inputs[kSinkScores];
    ABSL_RETURN_IF_ERROR(CheckVector("'head_sink'", sinks, shape[1]));
    if (sinks.present) {
      ABSL_RETURN_IF_ERROR(CheckSameType(inputs[kNewHeads], sinks));
    }
    if (!sinks.present) shape[1] = bias.present ? x[1] : 1;
    if (view_.has_sink) ++shape[3];
    return TensorInfos{{DataType::kFloat32, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const CacheLengths lengths, CacheLengths::Read(args.inputs));
    return Kernel{[lengths, view = view_, shape = args.outputs[0].shape,
                   bias = args.inputs[kCacheExtra].shape](const RunArgs& run) -> absl::Status {
      ABSL_RETURN_IF_ERROR(lengths.Check(run));
      auto* to = run.output<float>();
      for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row, to += lengths.total) {
        const int64_t query = row % shape[2];
        const int64_t head = row / shape[2] % shape[1];
        const int64_t entry = row / shape[2] / shape[1];
        const auto* sinks = run.input<float>(kSinkScores);
        if (view.has_sink) *to++ = sinks != nullptr ? sinks[head] : 0;
        const int64_t own_end = lengths.Past(run, entry) + query + 1;
        const int64_t end =
            std::min(view.causal ? own_end : lengths.total, lengths.End(run, entry));
        const int64_t start =
            view.window < 0 ? 0 : std::clamp<int64_t>(own_end - view.window, 0, end);
        std::fill_n(to, lengths.total, -std::numeric_limits<float>::infinity());
        if (const auto* added = run.input<float>(kCacheExtra); bias.size() == 4) {
          added += ((entry % bias[0] * bias[1] + head % bias[1]) * bias[2] + query) * bias[3];
          std::copy(added + start, added + end, to + start);
        } else {
          std::fill(to + start, to + end, 0.0F);
        }
      }
      return absl::OkStatus();
    }};
  }

 private:
  CacheView view_;
};

}  // namespace

OpPtr MakeCachePositions() { return std::make_shared<CachePositionsOp>(); }
OpPtr MakeCacheAppend() { return std::make_shared<CacheAppendOp>(); }
OpPtr MakeCacheMask(const CacheView& view) { return std::make_shared<CacheMaskOp>(view); }

}  // namespace octavo
