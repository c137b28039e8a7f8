#include "kernels/cpu/integer_heads.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer_heads.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace pairs = product::HWY_NAMESPACE;

class Centring {
 public:
  explicit Centring(const Quantization& format)
      : flip_(SignFlip(format.type)), zero_(static_cast<int16_t>(format.zero_point + flip_)) {}

  int16_t operator()(uint8_t byte) const { return static_cast<int16_t>((byte ^ flip_) - zero_); }

  template <typename D>
  HWY_INLINE hn::Vec<D> Load(D d, const uint8_t* bytes) const {
    const auto wide = hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, D>(), bytes));
    return hn::Sub(hn::Xor(wide, hn::Set(d, flip_)), hn::Set(d, zero_));
  }

 private:
  uint8_t flip_;
  int16_t zero_;
};

void CentreEachRow(const ByteMatrix& matrix, int64_t row_step, int16_t* output) {
  const hn::CappedTag<int16_t, 16> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const Centring centre(matrix.format);
  const int64_t columns = matrix.columns;
  const int64_t whole = matrix.column_step == 1 ? columns / kLanes * kLanes : 0;
  for (int64_t row = 0; row < matrix.rows; ++row, output += row_step) {
    const uint8_t* from = matrix.values + row * matrix.row_step;
    for (int64_t i = 0; i < whole; i += kLanes) hn::StoreU(centre.Load(d, from + i), d, output + i);
    for (int64_t i = whole; i < columns; ++i) output[i] = centre(from[i * matrix.column_step]);
    if (columns % 2 != 0) output[columns] = 0;
  }
}

// Each returns how many rows it has packed, of one panel of `columns`.
HWY_INLINE int64_t PackWholeRows(const ByteMatrix& panel, int16_t* output) {
  const hn::CappedTag<int16_t, pairs::kPanelColumns> d;
  const Centring centre(panel.format);
  int64_t row = 0;
  for (; row + 2 <= panel.rows; row += 2, output += 2 * pairs::kPanelColumns) {
    const uint8_t* from = panel.values + row * panel.row_step;
    hn::StoreInterleaved2(centre.Load(d, from), centre.Load(d, from + panel.row_step), d, output);
  }
  return row;
}

HWY_INLINE int64_t PackWholeColumns(const ByteMatrix& panel, int16_t* output) {
  const hn::Full128<int16_t> d;
  const Centring centre(panel.format);
  const int64_t rows = panel.rows / 8 * 8;
  for (int64_t column = 0; column < panel.columns; ++column) {
    const uint8_t* from = panel.values + column * panel.column_step;
    for (int64_t row = 0; row < rows; row += 8) {
      HWY_ALIGN int16_t values[8];
      hn::Store(centre.Load(d, from + row), d, values);
      for (int64_t i = 0; i < 8; i += 2) {
        std::memcpy(output + (row + i) * pairs::kPanelColumns + 2 * column, values + i,
                    2 * sizeof(int16_t));
      }
    }
  }
  return rows;
}

void PackPairPanels(const ByteMatrix& matrix, int16_t* panels) {
  constexpr int64_t kWidth = pairs::kPanelColumns;
  const Centring centre(matrix.format);
  const int64_t panel_size = RoundUp(matrix.rows, 2) * kWidth;
  for (int64_t first = 0; first < matrix.columns; first += kWidth, panels += panel_size) {
    ByteMatrix panel = matrix;
    panel.values += first * matrix.column_step;
    panel.columns = std::min(kWidth, matrix.columns - first);
    if (panel.columns < kWidth || panel.rows % 2 != 0) std::fill_n(panels, panel_size, 0);
    int64_t row = 0;
    if (panel.column_step == 1 && panel.columns == kWidth) {
      row = PackWholeRows(panel, panels);
    } else if (panel.row_step == 1) {
      row = PackWholeColumns(panel, panels);
    }
    for (; row < panel.rows; ++row) {
      for (int64_t column = 0; column < panel.columns; ++column) {
        panels[row / 2 * 2 * kWidth + 2 * column + row % 2] =
            centre(panel.values[row * panel.row_step + column * panel.column_step]);
      }
    }
  }
}

void MultiplyPairPanels(const PairProduct& product) {
  constexpr int64_t kRows = 8 * pairs::kBlockRows;
  constexpr int32_t kOneRun = 0;
  std::array<int32_t, kRows> origins{};
  const int64_t depth = RoundUp(product.depth, 2);
  for (int64_t first = 0; first < product.rows; first += kRows) {
    const int64_t rows = std::min(kRows, product.rows - first);
    for (int64_t row = 0; row < rows; ++row) {
      origins[row] = static_cast<int32_t>(row * product.left_step);
    }
    const pairs::PairRows left{
        product.left + first * product.left_step, origins.data(), {&kOneRun, 1}, depth / 2};
    int32_t* sums = reinterpret_cast<int32_t*>(product.sums) + first * product.sums_step;
    for (int64_t column = 0; column < product.columns; column += pairs::kPanelColumns) {
      pairs::MultiplyBlocks<2>(left, rows, product.panels + column * depth,
                               product.columns - column, sums + column, product.sums_step,
                               pairs::NoPrefetcher());
    }
  }
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

HWY_EXPORT(CentreEachRow);
HWY_EXPORT(PackPairPanels);
HWY_EXPORT(MultiplyPairPanels);

void CentreRows(const ByteMatrix& matrix, int64_t row_step, int16_t* output) {
  HWY_DYNAMIC_DISPATCH(CentreEachRow)(matrix, row_step, output);
}

int64_t PackedPairsCount(int64_t rows, int64_t columns) {
  constexpr int64_t kWidestPanel = 32;
  return RoundUp(rows, 2) * RoundUp(columns, kWidestPanel);
}

void PackPairs(const ByteMatrix& matrix, int16_t* panels) {
  HWY_DYNAMIC_DISPATCH(PackPairPanels)(matrix, panels);
}

void MultiplyPairs(const PairProduct& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyPairPanels)(product);
}

}  // namespace octavo::cpu
#endif
