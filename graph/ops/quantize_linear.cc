#include "graph/ops/quantize_linear.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "graph/ops/operands.h"
#include "graph/type_code.h"
#include "kernels/cpu/quantize.h"

namespace octavo {
namespace {

using LinearInput = LinearQuantizationOp::Input;

bool IsReal(DataType type) { return type == DataType::kFloat32 || type == DataType::kFloat16; }

absl::Status CheckParameters(const QuantizeAttributes& attributes, const Operands& inputs) {
  const Operand& data = inputs[LinearInput::kData];
  const Operand& scale = inputs[LinearInput::kScale];
  const Operand& zero_point = inputs[LinearInput::kZeroPoint];
  if (!IsReal(scale.type)) return Invalid("the scale is ", scale.type, ", not float32 or float16");
  if (zero_point.present && zero_point.count() != scale.count()) {
    return Invalid("zero point ", FormatShape(zero_point.shape), " and scale ",
                   FormatShape(scale.shape), " must have the same shape");
  }
  if (scale.count() == 1) return absl::OkStatus();
  if (!attributes.axis) {
    return Unsupported("scale ", FormatShape(scale.shape), " must have one element");
  }
  ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(*attributes.axis, data.rank()));
  Shape expected = {data.shape[axis]};
  if (attributes.block_size > 0) {
    expected = data.shape;
    expected[axis] = CeilDiv(expected[axis], attributes.block_size);
  }
  if (scale.shape != expected) {
    return Invalid("scale ", FormatShape(scale.shape), " must have one element or be ",
                   FormatShape(expected), ", for data ", FormatShape(data.shape), ", axis ", axis,
                   " and block_size ", attributes.block_size);
  }
  return absl::OkStatus();
}

// Walks the data as runs of elements that share one scale and zero point.
class Runs {
 public:
  Runs(const QuantizeAttributes& attributes, const CompileArgs& args)
      : scale_type_(args.inputs[LinearInput::kScale].type),
        zero_point_type_(args.inputs[LinearInput::kZeroPoint].type),
        inner_(args.inputs[LinearInput::kData].count()) {
    if (args.inputs[LinearInput::kScale].count() == 1) return;
    const Shape& shape = args.inputs[LinearInput::kData].shape;
    const AxisSplit split(shape, args.StoredAxis(*NormalizeAxis(*attributes.axis, shape.size())));
    outer_ = split.outer;
    size_ = split.size;
    inner_ = split.inner;
    block_ = attributes.block_size;
  }

  int64_t length() const { return block_ == 0 ? inner_ : 1; }

  // Calls visit(first element, scale, zero point).
  template <typename Visit>
  void ForEach(const RunArgs& run, const Visit& visit) const {
    const int64_t blocks = block_ == 0 ? 0 : CeilDiv(size_, block_);
    int64_t first = 0;
    for (int64_t i = 0; i < outer_; ++i) {
      for (int64_t j = 0; j < size_; ++j) {
        int64_t parameter = block_ == 0 ? j : (i * blocks + j / block_) * inner_;
        for (const int64_t end = first + inner_; first < end; first += length(), ++parameter) {
          visit(first, Scale(run, parameter), ZeroPoint(run, parameter));
        }
      }
    }
  }

 private:
  float Scale(const RunArgs& run, int64_t index) const {
    return scale_type_ == DataType::kFloat32
               ? run.input<float>(LinearInput::kScale)[index]
               : static_cast<float>(run.input<Float16>(LinearInput::kScale)[index]);
  }

  int32_t ZeroPoint(const RunArgs& run, int64_t index) const {
    if (run.input(LinearInput::kZeroPoint) == nullptr) return 0;
    return VisitType(zero_point_type_, [&]<typename T>(T) {
      return static_cast<int32_t>(run.input<T>(LinearInput::kZeroPoint)[index]);
    });
  }

  DataType scale_type_;
  DataType zero_point_type_;
  int64_t outer_ = 1;
  int64_t size_ = 1;
  int64_t inner_;
  int64_t block_ = 0;
};

// Shorter runs are quicker one element at a time.
constexpr int64_t kVectorRun = 8;

// Stands for every integer type of a quantized tensor, so that each gets one instantiation.
template <typename Make>
Kernel ForIntegerType(DataType type, const Make& make) {
  if (type == DataType::kUint8) return make(uint8_t{});
  if (type == DataType::kInt8) return make(int8_t{});
  if (type == DataType::kUint16) return make(uint16_t{});
  if (type == DataType::kInt16) return make(int16_t{});
  return make(int32_t{});
}

absl::StatusOr<std::optional<DataType>> ReadType(Attributes& attributes, std::string_view name) {
  const int64_t code = attributes.Int(name, 0);
  if (code == 0) return std::nullopt;
  const absl::StatusOr<DataType> type = TypeFromCode(code);
  if (!type.ok()) return WithContext(type.status(), name);
  return *type;
}

absl::StatusOr<QuantizeAttributes> ReadAttributes(Attributes& attributes) {
  QuantizeAttributes result{attributes.Int("axis", 1), attributes.Int("block_size", 0)};
  if (result.block_size < 0 || result.block_size > kMaxElements) {
    return Invalid("block_size ", result.block_size, " must be between 0 and ", kMaxElements);
  }
  ABSL_ASSIGN_OR_RETURN(result.output_type, ReadType(attributes, "output_dtype"));
  return result;
}

}  // namespace

absl::StatusOr<TensorInfos> QuantizeOp::Infer(const Operands& inputs) const {
  const DataType from = inputs[LinearInput::kData].type;
  if (!IsReal(from) && from != DataType::kInt32) {
    return Invalid("the data is ", from, ", not float32, float16 or int32");
  }
  const DataType stated = attributes().output_type.value_or(DataType::kUint8);
  const DataType to =
      inputs[LinearInput::kZeroPoint].present ? inputs[LinearInput::kZeroPoint].type : stated;
  if (attributes().output_type && to != stated) {
    return Invalid("output_dtype ", stated, " must be the zero point's type, ", to);
  }
  if (!IsInteger(to) || ElementSize(to) > 2) {
    return Unsupported("quantizing to ", to, " is not supported");
  }
  ABSL_RETURN_IF_ERROR(CheckParameters(attributes(), inputs));
  return TensorInfos{{to, inputs[LinearInput::kData].shape}};
}

absl::StatusOr<Kernel> QuantizeOp::Compile(const CompileArgs& args) const {
  const Runs runs(attributes(), args);
  const DataType from = args.inputs[LinearInput::kData].type;
  const DataType to = args.outputs[0].type;
  const bool in_half =
      attributes().precision.value_or(from == args.inputs[LinearInput::kScale].type
                                          ? from
                                          : DataType::kFloat32) == DataType::kFloat16;
  if (from == DataType::kFloat32 && !in_half && runs.length() >= kVectorRun) {
    return InfallibleKernel(
        [=](const RunArgs& run) {
          runs.ForEach(run, [&](int64_t first, float scale, int32_t zero_point) {
            cpu::Quantize(run.input<float>(LinearInput::kData) + first, runs.length(),
                          {to, scale, zero_point}, run.output() + first * ElementSize(to));
          });
        },
        "vector");
  }
  const auto narrow = [in_half](float value) {
    return in_half ? static_cast<float>(static_cast<Float16>(value)) : value;
  };
  const auto read = [from](const RunArgs& run, int64_t i) {
    if (from == DataType::kFloat32) return run.input<float>(LinearInput::kData)[i];
    return from == DataType::kFloat16
               ? static_cast<float>(run.input<Float16>(LinearInput::kData)[i])
               : static_cast<float>(run.input<int32_t>(LinearInput::kData)[i]);
  };
  return ForIntegerType(to, [&]<typename T>(T) {
    return InfallibleKernel([=](const RunArgs& run) {
      runs.ForEach(run, [&](int64_t first, float scale, int32_t zero_point) {
        for (int64_t i = first; i < first + runs.length(); ++i) {
          const double steps = std::nearbyint(narrow(narrow(read(run, i)) / narrow(scale)));
          run.output<T>()[i] =
              static_cast<T>(std::fmin(std::fmax(steps + zero_point, std::numeric_limits<T>::min()),
                                       std::numeric_limits<T>::max()));
        }
      });
    });
  });
}

absl::StatusOr<TensorInfos> DequantizeOp::Infer(const Operands& inputs) const {
  const DataType from = inputs[LinearInput::kData].type;
  if (!IsInteger(from) || (ElementSize(from) > 2 && from != DataType::kInt32)) {
    return Unsupported("dequantizing ", from, " is not supported");
  }
  if (inputs[LinearInput::kZeroPoint].present && inputs[LinearInput::kZeroPoint].type != from) {
    return Invalid("the zero point is ", inputs[LinearInput::kZeroPoint].type, " but the data is ",
                   from);
  }
  ABSL_RETURN_IF_ERROR(CheckParameters(attributes(), inputs));
  const DataType to = attributes().output_type.value_or(inputs[LinearInput::kScale].type);
  if (!IsReal(to)) return Invalid("output_dtype ", to, " must be float32 or float16");
  return TensorInfos{{to, inputs[LinearInput::kData].shape}};
}

absl::StatusOr<Kernel> DequantizeOp::Compile(const CompileArgs& args) const {
  const Runs runs(attributes(), args);
  const DataType from = args.inputs[LinearInput::kData].type;
  const bool to_half = args.outputs[0].type == DataType::kFloat16;
  if (ElementSize(from) <= 2 && !to_half && runs.length() >= kVectorRun) {
    return InfallibleKernel(
        [=](const RunArgs& run) {
          runs.ForEach(run, [&](int64_t first, float scale, int32_t zero_point) {
            cpu::Dequantize(run.input(LinearInput::kData) + first * ElementSize(from),
                            runs.length(), {from, scale, zero_point}, run.output<float>() + first);
          });
        },
        "vector");
  }
  return ForIntegerType(from, [&]<typename T>(T) {
    return InfallibleKernel([=](const RunArgs& run) {
      runs.ForEach(run, [&](int64_t first, float scale, int64_t zero_point) {
        for (int64_t i = first; i < first + runs.length(); ++i) {
          const float value =
              static_cast<float>(run.input<T>(LinearInput::kData)[i] - zero_point) * scale;
          if (to_half) {
            run.output<Float16>()[i] = static_cast<Float16>(value);
          } else {
            run.output<float>()[i] = value;
          }
        }
      });
    });
  });
}

absl::Status LowerQuantizeLinear(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(QuantizeAttributes attributes, ReadAttributes(lowering.attributes));
  ABSL_ASSIGN_OR_RETURN(attributes.precision, ReadType(lowering.attributes, "precision"));
  // It concerns only 8-bit floats.
  lowering.attributes.Ignore("saturate");
  if (!Contains(lowering.call.four_bit_inputs, LinearInput::kZeroPoint)) {
    return lowering.Emit(std::make_shared<QuantizeOp>(attributes));
  }
  // The result has a byte for each code, and the range of 4 bits.
  Graph& graph = lowering.graph;
  const DataType type = graph.constant(lowering.input(LinearInput::kZeroPoint))->type();
  const auto bound = [&](int8_t code) {
    return graph.AddConstant(Tensor::Copy({type, {}}, &code));
  };
  const bool is_signed = type == DataType::kInt8;
  const ValueId bytes =
      lowering.Add(std::make_shared<QuantizeOp>(attributes), lowering.call.inputs);
  ABSL_ASSIGN_OR_RETURN(const ValueId codes, lowering.Add("Clip", {bytes, bound(is_signed ? -8 : 0),
                                                                   bound(is_signed ? 7 : 15)}));
  return lowering.Return(codes);
}

absl::Status LowerDequantizeLinear(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const QuantizeAttributes attributes, ReadAttributes(lowering.attributes));
  return lowering.Emit(std::make_shared<DequantizeOp>(attributes));
}

}  // namespace octavo
