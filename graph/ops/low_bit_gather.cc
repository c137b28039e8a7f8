#include "graph/ops/low_bit_gather.h"

#include <algorithm>
#include <memory>

#include "graph/ops/indices.h"
#include "graph/ops/operands.h"
#include "kernels/low_bit/codes.h"

namespace octavo {
namespace {

enum TableInput : uint8_t { kTableCodes, kTableIndices, kTableScales, kTableZeros };

// Dequantizes any run of a table's elements.
class TableReader {
 public:
  static absl::StatusOr<TableReader> Create(const LowBitTable& table, const Operands& inputs) {
    const Operand& codes = inputs[kTableCodes];
    const Operand& scales = inputs[kTableScales];
    if (!IsEightBit(codes.type) || codes.rank() == 0 || scales.type != DataType::kFloat32) {
      return Unsupported("data ", FormatInfo(codes), " with scales ", FormatInfo(scales),
                         " is not supported");
    }
    TableReader reader;
    reader.table_ = table;
    Shape& shape = reader.shape_ = codes.shape;
    shape.back() *= 8 / table.bits;
    ABSL_RETURN_IF_ERROR(CheckShape(shape));
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(table.block_axis, shape.size()));
    Shape wanted = shape;
    wanted[axis] = CeilDiv(shape[axis], table.block);
    const auto fits = [](int64_t size, int64_t full) { return size == 1 || size == full; };
    if (!std::ranges::equal(scales.shape, wanted, fits)) {
      return Invalid("the scales ", FormatShape(scales.shape), " must be ", FormatShape(wanted));
    }
    reader.scale_shape_ = scales.shape;
    reader.blocks_.assign(shape.size(), 1);
    reader.blocks_[axis] = table.block;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (scales.shape[i] == 1) reader.blocks_[i] = std::max<int64_t>(shape[i], 1);
    }
    const int per_byte = table.packs_zeros ? 8 / table.bits : 1;
    Shape zeros = scales.shape;
    zeros.back() = CeilDiv(zeros.back(), per_byte);
    reader.zero_row_ = zeros.back() * per_byte;
    if (const Operand& given = inputs[kTableZeros];
        given.present && (!IsEightBit(given.type) || given.shape != zeros)) {
      return Invalid("the zero points ", FormatInfo(given), " must be ", FormatShape(zeros),
                     ", of the data's type");
    }
    return reader;
  }

  const Shape& shape() const { return shape_; }

  void Read(const RunArgs& run, int64_t first, int64_t count, float* to) const {
    const int bits = table_.bits;
    const low_bit::Codes codes{run.input<uint8_t>(kTableCodes), bits, bits, table_.is_signed};
    const low_bit::Codes zeros{run.input<uint8_t>(kTableZeros), table_.packs_zeros ? bits : 8, bits,
                               table_.is_signed};
    const int64_t width = shape_.back();
    const int64_t block = blocks_.back();
    for (const int64_t end = first + count; first < end;) {
      const int64_t row = ScaleRow(first / width);
      const float* scales = run.input<float>(kTableScales) + row * scale_shape_.back();
      const int64_t start = first - first % width;
      const int64_t row_end = std::min(end, start + width);
      for (int64_t i = first % width / block; first < row_end; ++i) {
        const auto zero = static_cast<int>(zeros.bytes != nullptr ? zeros[row * zero_row_ + i]
                                                                  : table_.zero + codes.offset());
        const float scale = scales[i];
        for (const int64_t stop = std::min(row_end, start + (i + 1) * block); first < stop;
             ++first) {
          *to++ = static_cast<float>(static_cast<int>(codes[first]) - zero) * scale;
        }
      }
    }
  }

 private:
  // Both count the positions of all axes but the last.
  int64_t ScaleRow(int64_t row) const {
    int64_t index = 0;
    int64_t step = 1;
    for (size_t axis = shape_.size() - 1; axis-- > 0; row /= shape_[axis]) {
      index += row % shape_[axis] / blocks_[axis] * step;
      step *= scale_shape_[axis];
    }
    return index;
  }

  LowBitTable table_;
  Shape shape_;
  Shape scale_shape_;
  // How many neighbours along each axis share a scale.
  Shape blocks_;
  int64_t zero_row_ = 0;
};

class LowBitGatherOp final : public Op {
 public:
  explicit LowBitGatherOp(const LowBitTable& table) : table_(table) {}

  std::string_view name() const override { return "LowBitGather"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const Operand& indices = inputs[kTableIndices];
    ABSL_RETURN_IF_ERROR(CheckIndexType(indices, "indices"));
    ABSL_ASSIGN_OR_RETURN(const TableReader reader, TableReader::Create(table_, inputs));
    Shape shape = reader.shape();
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(table_.gather_axis, shape.size()));
    shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
    return TensorInfos{{DataType::kFloat32, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const TableReader reader, TableReader::Create(table_, args.inputs));
    const AxisSplit split(reader.shape(), StoredAxisOf(args, table_.gather_axis));
    const IndexReader indices(args.inputs[kTableIndices]);
    const auto gather = [=, count = args.inputs[kTableIndices].count(),
                         forgives = table_.forgives_indices](const RunArgs& run) -> absl::Status {
      if (!forgives) {
        ABSL_RETURN_IF_ERROR(indices.Check(run, {&split.size, 1}));
      }
      auto* to = run.output<float>();
      for (int64_t outer = 0; outer < split.outer; ++outer) {
        for (int64_t i = 0; i < count; ++i, to += split.inner) {
          const int64_t index = indices.Resolve(run, i, split.size);
          if (index < 0 || index >= split.size) {
            std::fill_n(to, split.inner, 0.0F);
          } else {
            reader.Read(run, (outer * split.size + index) * split.inner, split.inner, to);
          }
        }
      }
      return absl::OkStatus();
    };
    return Kernel{.run = gather, .implementation = absl::StrCat(table_.bits, "-bit table")};
  }

 private:
  LowBitTable table_;
};

}  // namespace

OpPtr MakeLowBitGather(const LowBitTable& table) { return std::make_shared<LowBitGatherOp>(table); }

bool FitsFourBits(const Tensor& codes) {
  const int offset = codes.type() == DataType::kInt8 ? 8 : 0;
  return std::ranges::all_of(codes.values<uint8_t>(),
                             [&](uint8_t code) { return ((code + offset) & 0xF0) == 0; });
}

Tensor PackFourBits(const Tensor& codes) {
  Shape shape = codes.shape();
  shape.back() /= 2;
  Tensor packed = Tensor::Allocate({DataType::kUint8, std::move(shape)});
  const auto* from = codes.data<uint8_t>();
  for (int64_t i = 0, count = packed.count(); i < count; ++i) {
    packed.mutable_data<uint8_t>()[i] = (from[2 * i] & 15) | (from[2 * i + 1] << 4);
  }
  return packed;
}

}  // namespace octavo
