// ONNX's NonMaxSuppression. Of equal scores, the box that comes first wins.

#include <algorithm>
#include <optional>

#include "graph/ops/dynamic/dynamic_call.h"
#include "graph/ops/registry.h"
#include "graph/ops/sorting.h"

namespace octavo {
namespace {

struct Box {
  float low[2];
  float high[2];

  // From two opposite corners, or from a centre and two sizes.
  static Box Read(const float* values, bool is_centred) {
    Box box;
    for (const int i : {0, 1}) {
      const float a = values[i];
      const float b = values[i + 2];
      box.low[i] = is_centred ? a - b / 2 : std::min(a, b);
      box.high[i] = is_centred ? a + b / 2 : std::max(a, b);
    }
    return box;
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  // Intersection over union.
  float Overlap(const Box& other) const {
    float shared = 1;
    for (const int i : {0, 1}) {
      const float side = std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]);
      if (!(side > 0)) return 0;
      shared *= side;
    }
    return shared / (area() + other.area() - shared);
  }
};

struct ScoredBox {
  uint64_t key;
  int64_t index;

  bool operator<(const ScoredBox& other) const {
    return key != other.key ? key < other.key : index > other.index;
  }
};

// Of the boxes of one image, for one class.
struct Suppressor {
  bool is_centred;
  float most_overlap;
  std::optional<float> least_score;
  // Room for every box, and for as many as may be kept.
  std::span<ScoredBox> candidates;
  std::span<Box> kept;

  // Writes the indices that it keeps, best first, and returns how many.
  int64_t Run(const float* boxes, const float* scores, int64_t* indices, StopPacer& pacer) const {
    constexpr int64_t kWorkPerBox = 8;
    auto end = candidates.begin();
    for (int64_t i = 0; i < std::ssize(candidates); ++i) {
      if (!least_score || scores[i] > *least_score) *end++ = {SortKey(scores[i]), i};
    }
    // A heap, since most candidates are never reached.
    std::make_heap(candidates.begin(), end);
    int64_t count = 0;
    while (end != candidates.begin() && count < std::ssize(kept) &&
           pacer.Allows(kWorkPerBox * count)) {
      std::pop_heap(candidates.begin(), end--);
      const Box box = Box::Read(boxes + 4 * end->index, is_centred);
      const auto hides = [&](const Box& better) { return better.Overlap(box) > most_overlap; };
      if (std::ranges::any_of(kept.first(count), hides)) continue;
      kept[count] = box;
      indices[count++] = end->index;
    }
    return count;
  }
};

absl::Status CheckBoxes(const TensorInfo& boxes, const TensorInfo& scores) {
  if (boxes.type != DataType::kFloat32 || boxes.rank() != 3 || boxes.shape[2] != 4) {
    return Invalid("'boxes' is ", FormatInfo(boxes), " but must be float32[images,boxes,4]");
  }
  if (scores.type != DataType::kFloat32 || scores.rank() != 3 ||
      scores.shape[0] != boxes.shape[0] || scores.shape[2] != boxes.shape[1]) {
    return Invalid("'scores' is ", FormatInfo(scores), " but must be float32[", boxes.shape[0],
                   ",classes,", boxes.shape[1], "]");
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Suppress(DynamicCall& call, bool is_centred) {
  ABSL_ASSIGN_OR_RETURN(const Tensor boxes, call.TakeTensor(0, "boxes"));
  ABSL_ASSIGN_OR_RETURN(const Tensor scores, call.TakeTensor(1, "scores"));
  ABSL_RETURN_IF_ERROR(CheckBoxes(boxes.info(), scores.info()));
  ABSL_ASSIGN_OR_RETURN(int64_t most, call.TakeInt(2, "max_output_boxes_per_class", 0));
  Suppressor suppressor{is_centred};
  ABSL_ASSIGN_OR_RETURN(suppressor.most_overlap, call.TakeFloat(3, "iou_threshold", 0));
  if (!(suppressor.most_overlap >= 0 && suppressor.most_overlap <= 1)) {
    return Invalid("'iou_threshold' is ", suppressor.most_overlap, " but must be from 0 to 1");
  }
  if (call.has(4)) {
    ABSL_ASSIGN_OR_RETURN(suppressor.least_score, call.TakeFloat(4, "score_threshold", 0));
  }
  if (most <= 0 || scores.count() == 0) return call.context().Allocate({DataType::kInt64, {0, 3}});

  const int64_t classes = scores.shape()[1];
  const int64_t size = scores.shape()[2];
  const int64_t lists = scores.count() / size;
  most = std::min(most, size);
  ABSL_ASSIGN_OR_RETURN(suppressor.candidates, call.Scratch<ScoredBox>(size));
  ABSL_ASSIGN_OR_RETURN(suppressor.kept, call.Scratch<Box>(most));
  // Positions in `scores`.
  ABSL_ASSIGN_OR_RETURN(const std::span<int64_t> chosen, call.Scratch<int64_t>(lists * most));
  int64_t count = 0;
  for (int64_t list = 0; list < lists && call.pacer().Allows(8 * size); ++list) {
    const int64_t kept =
        suppressor.Run(boxes.data<float>() + list / classes * size * 4,
                       scores.data<float>() + list * size, &chosen[count], call.pacer());
    for (int64_t& index : chosen.subspan(count, kept)) index += list * size;
    count += kept;
  }
  if (call.pacer().stopped()) return call.Stopped();

  ABSL_ASSIGN_OR_RETURN(Tensor result, call.context().Allocate({DataType::kInt64, {count, 3}}));
  auto* to = result.mutable_data<int64_t>();
  for (const int64_t position : chosen.first(count)) {
    *to++ = position / size / classes;
    *to++ = position / size % classes;
    *to++ = position % size;
  }
  return result;
}

}  // namespace

absl::Status LowerNonMaxSuppression(Lowering& lowering) {
  const int64_t format = lowering.attributes.Int("center_point_box", 0);
  if (format != 0 && format != 1) {
    return Invalid("attribute 'center_point_box' is ", format, " but must be 0 or 1");
  }
  return lowering.Emit(MakeDynamicOp("NonMaxSuppression", [=](DynamicCall& call) {
    return OneResult(Suppress(call, /*is_centred=*/format == 1));
  }));
}

}  // namespace octavo
