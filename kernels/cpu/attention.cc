#include "kernels/cpu/attention.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/float_tile.h"
#include "kernels/cpu/integer_heads.h"
#include "kernels/parallel.h"
#include "kernels/shape.h"

namespace octavo::cpu {
namespace {

constexpr int64_t kMaxBlockRows = 8 * kTileRows;
// A block's scores should stay in the second-level cache.
constexpr int64_t kBlockScores = 48 << 10;
// So many keys or values stay in the first-level cache while a block's tiles pass them.
constexpr int64_t kChunkFloats = 4 << 10;
// Multiply-adds that are worth waking another thread for.
constexpr double kAttentionPerThread = 1 << 17;

// `matrix` times the weights of `tile`, into rows that are `output_step` apart.
void MultiplyMatrix(const FloatMatrix& matrix, FloatTile tile, int64_t weight_step,
                    int64_t output_step, StopPacer& pacer) {
  tile.terms.front().count = matrix.columns > 0 ? 1 : 0;
  tile.terms.back() = {std::max<int64_t>(matrix.columns, 1), matrix.column_step, weight_step};
  tile.prefetch = reinterpret_cast<uintptr_t>(tile.weights);
  const int64_t unit = TileColumns(matrix.rows);
  const int64_t chunk = std::max(kChunkFloats / tile.terms.back().count / unit * unit, unit);
  const int64_t tiles = CeilDiv(matrix.rows, kTileRows);
  const int64_t rows = matrix.rows / tiles;
  const int64_t taller = matrix.rows % tiles;
  for (int64_t columns = tile.columns; columns > 0 && !pacer.stopped(); columns -= chunk) {
    tile.columns = std::min(chunk, columns);
    for (int64_t i = 0, row = 0; i < tiles; ++i) {
      tile.rows = i < taller ? rows + 1 : rows;
      for (int64_t j = 0; j < tile.rows; ++j, ++row) {
        tile.inputs[j] = matrix.values + row * matrix.row_step;
        tile.offsets[j] = row * output_step;
      }
      MultiplyTile(tile, pacer);
    }
    tile.weights += tile.columns / kPanelColumns * tile.panel_step;
    tile.output += tile.columns;
  }
}

}  // namespace

// One thread's share of a call.
class Attention::Slice {
 public:
  Slice(const Attention& plan, const AttentionOperands& operands, float* scratch)
      : plan_(plan),
        shape_(plan.shape_),
        operands_(operands),
        pacer_(operands.stop),
        packed_keys_(scratch),
        packed_values_(packed_keys_ + plan.key_floats_),
        steps_(reinterpret_cast<int16_t*>(packed_values_ + plan.value_floats_)),
        scores_(packed_values_ + plan.value_floats_ + plan.step_floats_) {}

  void Run(int64_t task, int64_t end) {
    for (; task < end && pacer_.Allows(0); ++task) {
      const int64_t query = task % plan_.blocks_ * plan_.block_rows_;
      RunBlock(task / plan_.blocks_, query, std::min(plan_.block_rows_, shape_.queries - query));
    }
  }

 private:
  template <typename T>
  const T* SharedMatrix(const void* data, const MatrixStack& layout, int64_t head) const {
    return static_cast<const T*>(data) +
           layout.Offset(head / (shape_.query_layout.count() / layout.count()));
  }

  void RunBlock(int64_t head, int64_t query, int64_t rows) {
    const int64_t visible = shape_.causal_offset ? query + *shape_.causal_offset + 1 : shape_.keys;
    const int64_t keys = std::min(visible + rows - 1, shape_.keys);
    const AttentionFormats& formats = shape_.formats;
    formats.queries ? ScoreBytes(head, query, rows) : Score(head, query, rows, keys);
    std::array<float, kMaxBlockRows> factors{};
    for (int64_t row = 0; row < rows; row += kTileRows) {
      if (!pacer_.Allows(kTileRows * keys)) return;
      const ScoreRows tile{.scores = scores_ + row * plan_.score_step_,
                           .rows = std::min(kTileRows, rows - row),
                           .keys = keys,
                           .row_step = plan_.score_step_,
                           .matrix = head,
                           .query = query + row,
                           .visible = visible + row};
      WeighScores(tile, operands_.stages, shape_.zero_rows, &factors[row]);
      if (!formats.weights) continue;
      RoundWeights(tile, *formats.weights, &factors[row],
                   formats.values ? steps_ + row * plan_.score_step_ : nullptr);
    }
    float* output = operands_.output + shape_.output_layout.Offset(head, query);
    if (formats.values) {
      MixBytes(head, rows, output);
      for (float& factor : factors) factor *= formats.values->scale;
    } else {
      Mix(head, rows, keys, output);
    }
    if (pacer_.stopped()) return;
    ScaleRows(factors.data(), rows, shape_.value_features, shape_.output_layout.row_step,
              formats.values.has_value(), output);
  }

  void ScoreBytes(int64_t head, int64_t query, int64_t rows) {
    const MatrixStack& keys = shape_.key_layout;
    const MatrixStack& queries = shape_.query_layout;
    const int64_t features = shape_.key_features;
    auto* const panels = reinterpret_cast<int16_t*>(packed_keys_);
    const auto* source = SharedMatrix<uint8_t>(operands_.keys, keys, head);
    if (std::exchange(key_source_, source) != source) {
      PackPairs(
          {source, *shape_.formats.keys, features, shape_.keys, keys.column_step, keys.row_step},
          panels);
    }
    CentreRows({static_cast<const uint8_t*>(operands_.queries) + queries.Offset(head, query),
                *shape_.formats.queries, rows, features, queries.row_step, queries.column_step},
               RoundUp(features, 2), steps_);
    MultiplyPairs({steps_, RoundUp(features, 2), rows, features, panels, shape_.keys, scores_,
                   plan_.score_step_});
  }

  void MixBytes(int64_t head, int64_t rows, float* output) {
    const MatrixStack& values = shape_.value_layout;
    auto* const panels = reinterpret_cast<int16_t*>(packed_values_);
    const auto* source = SharedMatrix<uint8_t>(operands_.values, values, head);
    if (std::exchange(value_source_, source) != source) {
      PackPairs({source, *shape_.formats.values, shape_.keys, shape_.value_features,
                 values.row_step, values.column_step},
                panels);
    }
    MultiplyPairs({steps_, plan_.score_step_, rows, shape_.keys, panels, shape_.value_features,
                   output, shape_.output_layout.row_step});
  }

  void Score(int64_t head, int64_t query, int64_t rows, int64_t keys) {
    const MatrixStack& layout = shape_.key_layout;
    const int64_t panel_step = shape_.key_features * kPanelColumns;
    const float* source = SharedMatrix<float>(operands_.keys, layout, head);
    if (std::exchange(key_source_, source) != source) {
      PackPanels({source, shape_.key_features, shape_.keys, layout.column_step, layout.row_step},
                 kPanelColumns, panel_step, packed_keys_, pacer_);
    }
    const MatrixStack& queries = shape_.query_layout;
    MultiplyMatrix({static_cast<const float*>(operands_.queries) + queries.Offset(head, query),
                    rows, shape_.key_features, queries.row_step, queries.column_step},
                   {.columns = RoundUp(keys, kPanelColumns),
                    .weights = packed_keys_,
                    .panel_step = panel_step,
                    .output = scores_},
                   kPanelColumns, plan_.score_step_, pacer_);
  }

  void Mix(int64_t head, int64_t rows, int64_t keys, float* output) {
    const MatrixStack& layout = shape_.value_layout;
    const float* source = SharedMatrix<float>(operands_.values, layout, head);
    const bool packs = plan_.value_floats_ > 0;
    const int64_t panel_step = packs ? shape_.keys * kPanelColumns : kPanelColumns;
    if (packs && std::exchange(value_source_, source) != source) {
      PackPanels({source, shape_.keys, shape_.value_features, layout.row_step, layout.column_step},
                 kPanelColumns, panel_step, packed_values_, pacer_);
    }
    MultiplyMatrix({scores_, rows, keys, plan_.score_step_, 1},
                   {.columns = shape_.value_features,
                    .weights = packs ? packed_values_ : source,
                    .panel_step = panel_step,
                    .output = output},
                   packs ? kPanelColumns : layout.row_step, shape_.output_layout.row_step, pacer_);
  }

  const Attention& plan_;
  const AttentionShape& shape_;
  const AttentionOperands& operands_;
  StopPacer pacer_;
  float* packed_keys_;
  float* packed_values_;
  int16_t* steps_;
  float* scores_;
  // What is packed now.
  const void* key_source_ = nullptr;
  const void* value_source_ = nullptr;
};

Attention::Attention(const AttentionShape& shape) : shape_(shape) {
  const int64_t padded_keys = RoundUp(shape.keys, kScoreBlock);
  // An odd number of cache lines, so that the rows do not compete for the same sets.
  score_step_ = padded_keys | kScoreBlock;
  const int64_t most_rows =
      std::clamp(kBlockScores / score_step_ / kTileRows * kTileRows, 2 * kTileRows, kMaxBlockRows);
  const int64_t even_rows = CeilDiv(shape.queries, CeilDiv(shape.queries, most_rows));
  block_rows_ = std::min(RoundUp(even_rows, kTileRows), shape.queries);
  blocks_ = CeilDiv(shape.queries, block_rows_);

  key_floats_ = padded_keys * shape.key_features;
  // Packing takes a pass over the values, which a tile or two would not win back.
  const bool values_in_place = shape.queries <= 2 * kTileRows &&
                               shape.value_layout.column_step == 1 &&
                               shape.value_features % kPanelColumns == 0;
  value_floats_ = values_in_place ? 0 : shape.keys * RoundUp(shape.value_features, kPanelColumns);

  const auto as_floats = [](int64_t halves) { return RoundUp(CeilDiv(halves, 2), kScoreBlock); };
  const AttentionFormats& formats = shape.formats;
  if (formats.keys) key_floats_ = as_floats(PackedPairsCount(shape.key_features, shape.keys));
  if (formats.values) value_floats_ = as_floats(PackedPairsCount(shape.keys, shape.value_features));
  if (formats.keys || formats.values) {
    step_floats_ = as_floats(block_rows_ * std::max(score_step_, shape.key_features + 1));
  }

  const int64_t heads = shape.query_layout.count();
  const double work = static_cast<double>(heads * std::max(shape.queries, kTileRows)) *
                      static_cast<double>(shape.keys * (shape.key_features + shape.value_features));
  slices_ =
      static_cast<int64_t>(std::clamp<double>(work / kAttentionPerThread, 1, KernelThreads()));
  slices_ = std::min(slices_, heads * blocks_);
}

void Attention::Run(const AttentionOperands& operands) const {
  const int64_t tasks = shape_.query_layout.count() * blocks_;
  ParallelFor(slices_, 1, [&](int64_t first, int64_t end) {
    Slice(*this, operands, static_cast<float*>(operands.scratch) + first * SliceFloats())
        .Run(tasks * first / slices_, tasks * end / slices_);
  });
}

}  // namespace octavo::cpu
