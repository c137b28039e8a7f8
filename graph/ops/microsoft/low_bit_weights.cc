// MatMulNBits, MatMulBnb4 and GatherBlockQuantized. A product's weights are packed by a node of
// their own, which folds at load and so takes the place of the file's copy.

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include "graph/ops/low_bit_gather.h"
#include "graph/ops/low_bit_product.h"
#include "graph/ops/operands.h"

namespace octavo {
namespace {

enum PackInput : uint8_t { kStoredCodes, kStoredScales, kStoredZeros };

// The values of the codes, as bitsandbytes defines them.
constexpr low_bit::Levels kFloat4Levels = {
    0.0F,  1.0F / 192,  2.0F / 3,  1.0F,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
    -0.0F, -1.0F / 192, -2.0F / 3, -1.0F, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
constexpr low_bit::Levels kNormalFloat4Levels = {
    -1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
    -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
    0.44070983F,   0.562617F,   0.72295684F,  1.0F};

// How a file stores the [N, K] weights of either product.
struct StoredWeights {
  int64_t n = 0;
  int64_t k = 0;
  int64_t block = 0;
  int bits = 4;

  int64_t row_blocks() const { return CeilDiv(k, block); }
  int64_t BytesOf(int64_t codes) const { return CeilDiv(codes * bits, 8); }
};

absl::StatusOr<int64_t> ReadBlockSize(Attributes& attributes, int64_t omitted) {
  constexpr int64_t kLargest = int64_t{1} << 20;
  const int64_t block = attributes.Int("block_size", omitted);
  if (block > 0 && block <= kLargest) return block;
  return Invalid("attribute 'block_size' is ", block, " but must be from 1 to ", kLargest);
}

absl::StatusOr<int> ReadBits(Attributes& attributes) {
  const int64_t bits = attributes.Int("bits", 4);
  if (bits == 2 || bits == 4 || bits == 8) return static_cast<int>(bits);
  return Unsupported("'bits' of ", bits, " is not supported; it must be 2, 4 or 8");
}

absl::StatusOr<StoredWeights> ReadSizes(Attributes& attributes) {
  StoredWeights stored{attributes.Int("N", 0), attributes.Int("K", 0)};
  if (stored.n <= 0 || stored.k <= 0 || !CheckShape(std::array{stored.n, stored.k}).ok()) {
    return Invalid("attributes 'N' and 'K' are ", stored.n, " and ", stored.k,
                   " but must be positive, and give at most ", kMaxElements, " weights");
  }
  ABSL_ASSIGN_OR_RETURN(stored.block, ReadBlockSize(attributes, 0));
  return stored;
}

absl::Status CheckStored(std::string_view name, const Operand& operand, DataType type,
                         int64_t count) {
  if (!operand.present || (operand.type == type && operand.count() == count)) {
    return absl::OkStatus();
  }
  return Invalid("'", name, "' is ", FormatInfo(operand), " but must have ", count, " ", type,
                 " elements");
}

// Each row has whole blocks.
class PackNBitsOp final : public Op {
 public:
  PackNBitsOp(const StoredWeights& stored, const low_bit::Format& format)
      : stored_(stored), format_(format) {}

  std::string_view name() const override { return "PackWeights"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const int64_t blocks = stored_.n * stored_.row_blocks();
    ABSL_RETURN_IF_ERROR(CheckStored("B", inputs[kStoredCodes], DataType::kUint8,
                                     blocks * stored_.BytesOf(stored_.block)));
    ABSL_RETURN_IF_ERROR(CheckStored("scales", inputs[kStoredScales], DataType::kFloat32, blocks));
    const Operand& zeros = inputs[kStoredZeros];
    ABSL_RETURN_IF_ERROR(IsFloat(zeros.type)
                             ? CheckStored("zero_points", zeros, DataType::kFloat32, blocks)
                             : CheckStored("zero_points", zeros, DataType::kUint8,
                                           stored_.n * stored_.BytesOf(stored_.row_blocks())));
    return TensorInfos{{DataType::kUint32, format_.packed_shape()}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const bool packs_zeros = args.inputs[kStoredZeros].type == DataType::kUint8;
    return InfallibleKernel([stored = stored_, format = format_, packs_zeros](const RunArgs& run) {
      const int bits = stored.bits;
      const int64_t blocks = stored.row_blocks();
      const int64_t zero_row = RoundUp(blocks, 8 / bits);
      const low_bit::Codes zeros{run.input<uint8_t>(kStoredZeros), bits, bits};
      const auto parameters = [&](int64_t block, int64_t column) {
        low_bit::BlockParameters result{run.input<float>(kStoredScales)[column * blocks + block]};
        if (!format.has_zeros) return result;
        result.zero = packs_zeros ? static_cast<float>(zeros[column * zero_row + block])
                                  : run.input<float>(kStoredZeros)[column * blocks + block];
        return result;
      };
      const low_bit::Codes codes{run.input<uint8_t>(kStoredCodes), bits, bits};
      low_bit::Pack(format, {codes, 1, blocks * stored.block, parameters}, run.output<uint32_t>());
    });
  }

 private:
  StoredWeights stored_;
  low_bit::Format format_;
};

// The blocks run on from one row into the next.
class PackBnb4Op final : public Op {
 public:
  PackBnb4Op(const StoredWeights& stored, const low_bit::Format& format, bool transposes)
      : stored_(stored), format_(format), transposes_(transposes) {}

  std::string_view name() const override { return "PackWeights"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const int64_t count = stored_.n * stored_.k;
    ABSL_RETURN_IF_ERROR(
        CheckStored("B", inputs[kStoredCodes], DataType::kUint8, stored_.BytesOf(count)));
    ABSL_RETURN_IF_ERROR(CheckStored("absmax", inputs[kStoredScales], DataType::kFloat32,
                                     CeilDiv(count, stored_.block)));
    return TensorInfos{{DataType::kUint32, format_.packed_shape()}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& /*args*/) const override {
    const int64_t depth_step = transposes_ ? 1 : stored_.k;
    const int64_t column_step = transposes_ ? stored_.k : 1;
    return InfallibleKernel([=, size = stored_.block, format = format_](const RunArgs& run) {
      const auto parameters = [&](int64_t block, int64_t column) {
        const int64_t first = block * format.block * depth_step + column * column_step;
        return low_bit::BlockParameters{run.input<float>(kStoredScales)[first / size]};
      };
      const low_bit::Codes codes{run.input<uint8_t>(kStoredCodes), 4, 4, false, true};
      low_bit::Pack(format, {codes, depth_step, column_step, parameters}, run.output<uint32_t>());
    });
  }

 private:
  StoredWeights stored_;
  low_bit::Format format_;
  bool transposes_;
};

}  // namespace

absl::Status LowerMatMulNBits(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  ABSL_ASSIGN_OR_RETURN(StoredWeights stored, ReadSizes(attributes));
  ABSL_ASSIGN_OR_RETURN(stored.bits, ReadBits(attributes));
  if (stored.block * stored.bits % 8 != 0) {
    return Invalid("a block of ", stored.block, " codes of ", stored.bits,
                   " bits must fill whole bytes");
  }
  if (lowering.input(4) != kOmitted) return Unsupported("the input 'g_idx' is not supported");
  if (attributes.Flag("weight_prepacked")) {
    return Unsupported("weights that are packed for a GPU are not supported");
  }
  const low_bit::Format format{.depth = stored.k,
                               .columns = stored.n,
                               .block = std::min(stored.block, stored.k),
                               .bits = std::max(stored.bits, 4),
                               .has_zeros = lowering.input(3) != kOmitted,
                               .zero = static_cast<float>(1 << (stored.bits - 1))};
  const ValueId packed = lowering.Add(std::make_shared<PackNBitsOp>(stored, format),
                                      {lowering.input(1), lowering.input(2), lowering.input(3)});
  // The level is the least accuracy that the file allows, so float32 serves all but int8's.
  const auto arithmetic = attributes.Int("accuracy_level", 0) == 4 ? low_bit::Arithmetic::kInt8
                                                                   : low_bit::Arithmetic::kFloat;
  return lowering.Emit(std::make_shared<LowBitProductOp>(format, arithmetic),
                       {lowering.input(0), packed, lowering.input(5)});
}

absl::Status LowerMatMulBnb4(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  ABSL_ASSIGN_OR_RETURN(const StoredWeights stored, ReadSizes(attributes));
  const int64_t kind = attributes.Int("quant_type", -1);
  if (kind != 0 && kind != 1) {
    return Invalid("attribute 'quant_type' is ", kind, " but must be 0 for FP4 or 1 for NF4");
  }
  attributes.Ignore("training_mode");
  const bool transposes = attributes.Flag("transB", true);
  const low_bit::Format format{.depth = transposes ? stored.k : stored.n,
                               .columns = transposes ? stored.n : stored.k,
                               .block = transposes ? std::gcd(stored.k, stored.block) : 1,
                               .levels = kind == 0 ? &kFloat4Levels : &kNormalFloat4Levels};
  const ValueId packed = lowering.Add(std::make_shared<PackBnb4Op>(stored, format, transposes),
                                      {lowering.input(1), lowering.input(2)});
  return lowering.Emit(std::make_shared<LowBitProductOp>(format, low_bit::Arithmetic::kFloat),
                       {lowering.input(0), packed});
}

absl::Status LowerGatherBlockQuantized(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  LowBitTable table{.gather_axis = attributes.Int("gather_axis", 0),
                    .block_axis = attributes.Int("quantize_axis", 1),
                    .forgives_indices = true};
  ABSL_ASSIGN_OR_RETURN(table.block, ReadBlockSize(attributes, 128));
  ABSL_ASSIGN_OR_RETURN(table.bits, ReadBits(attributes));
  std::vector<ValueId> inputs = lowering.call.inputs;
  const Tensor* codes = lowering.graph.constant(inputs[0]);
  if (codes != nullptr && Contains(lowering.call.four_bit_inputs, 0)) {
    table.is_signed = codes->type() == DataType::kInt8;
    table.bits = !codes->shape().empty() && codes->shape().back() % 2 == 0 ? 4 : 8;
    if (table.bits == 4) inputs[0] = lowering.graph.AddConstant(PackFourBits(*codes));
  } else {
    table.packs_zeros = true;
    table.zero = 1 << (table.bits - 1);
  }
  return lowering.Emit(MakeLowBitGather(table), std::move(inputs));
}

}  // namespace octavo
