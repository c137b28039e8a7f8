#include "kernels/onednn/float_product.h"

#include <cstring>
#include <span>

#include "kernels/errors.h"
#include "kernels/onednn/runtime.h"

namespace octavo::onednn {
namespace {

using Desc = dnnl::memory::desc;
constexpr auto kFloat = dnnl::memory::data_type::f32;

Desc Plain(const Shape& shape) { return {shape, kFloat, Strides(shape)}; }

Desc AnyLayout(const Shape& shape) { return {shape, kFloat, dnnl::memory::format_tag::any}; }

// `shape` with its axes stored in `order`.
Desc Stored(const Shape& shape, const Permutation& order) {
  return {shape, kFloat, Permute(Strides(Permute(shape, order)), Inverse(order))};
}

dnnl::primitive_attr AttributesFor(const FloatProduct::Options& options) {
  const Clamp& clamp = options.epilogue.clamp;
  dnnl::post_ops stages;
  if (options.epilogue.gelu) stages.append_eltwise(dnnl::algorithm::eltwise_gelu_erf, 0, 0);
  if (options.has_residual) stages.append_sum();
  if (clamp == Clamp{.min = 0}) {
    stages.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  } else if (clamp != Clamp{}) {
    stages.append_eltwise(dnnl::algorithm::eltwise_clip, clamp.Apply(clamp.min), clamp.max);
  }
  dnnl::primitive_attr attributes = SharedAttributes();
  attributes.set_post_ops(stages);
  return attributes;
}

absl::Status Failure(const dnnl::error& error) {
  if (error.status == dnnl_out_of_memory) return absl::ResourceExhaustedError("out of memory");
  return Unsupported("oneDNN has no float kernel for these shapes: ", error.what());
}

}  // namespace

struct FloatProduct::State {
  State(const dnnl::primitive_desc& descriptor, Desc plain_weights)
      : descriptor(descriptor), primitive(descriptor), plain_weights(std::move(plain_weights)) {}

  dnnl::primitive_desc descriptor;
  dnnl::primitive primitive;
  Desc plain_weights;
  Desc input = descriptor.src_desc();
  Desc weights = descriptor.weights_desc();
  Desc bias = descriptor.weights_desc(1);
  Desc output = descriptor.dst_desc();
  Desc scratch = descriptor.scratchpad_desc();
};

absl::StatusOr<FloatProduct> FloatProduct::Conv(const FloatConvShape& shape,
                                                const Options& options) try {
  Shape input = {shape.batch, shape.input_channels};
  Shape output = {shape.batch, shape.output_channels};
  Shape weights = {shape.groups, shape.output_channels / shape.groups,
                   shape.input_channels / shape.groups};
  Shape strides, dilations, before, after;
  for (const WindowAxis& axis : std::span(shape.window.axes).last(shape.window.rank)) {
    input.push_back(axis.input);
    output.push_back(axis.output);
    weights.push_back(axis.kernel);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation - 1);
    before.push_back(axis.pad_before);
    after.push_back(axis.pad_after);
  }
  if (shape.groups == 1) weights.erase(weights.begin());
  Permutation weight_order = IdentityPermutation(weights.size());
  if (shape.transposed) {
    const size_t output_axis = weights.size() - input.size();
    std::swap(weight_order[output_axis], weight_order[output_axis + 1]);
  }

  const auto describe = [&]<typename Primitive>(Primitive, dnnl::algorithm algorithm) {
    return dnnl::primitive_desc(typename Primitive::primitive_desc(
        Engine(), dnnl::prop_kind::forward_inference, algorithm,
        Stored(input, ChannelsLast(input.size())), AnyLayout(weights),
        options.has_bias ? Plain({shape.output_channels}) : Desc(),
        Stored(output, ChannelsLast(output.size())), strides, dilations, before, after,
        AttributesFor(options)));
  };
  return FloatProduct(std::make_shared<State>(
      shape.transposed
          ? describe(dnnl::deconvolution_forward(), dnnl::algorithm::deconvolution_direct)
          : describe(dnnl::convolution_forward(), dnnl::algorithm::convolution_direct),
      Stored(weights, weight_order)));
} catch (const dnnl::error& error) {
  return Failure(error);
}

absl::StatusOr<FloatProduct> FloatProduct::MatMul(const Shape& left, const Shape& right,
                                                  const Shape& output, const Options& options) try {
  Shape bias(output.size(), 1);
  bias.back() = output.back();
  const bool packs = options.constant_weights && right.size() == 2;
  return FloatProduct(std::make_shared<State>(
      dnnl::matmul::primitive_desc(Engine(), Plain(left), packs ? AnyLayout(right) : Plain(right),
                                   options.has_bias ? Plain(bias) : Desc(), Plain(output),
                                   AttributesFor(options)),
      Plain(right)));
} catch (const dnnl::error& error) {
  return Failure(error);
}

size_t FloatProduct::packed_bytes() const {
  return state_->weights == state_->plain_weights ? 0 : state_->weights.get_size();
}

std::string FloatProduct::packing() const {
  const Desc& packed = state_->weights;
  return absl::StrCat("float", FormatShape(state_->plain_weights.get_strides()),
                      FormatShape(packed.get_padded_dims()), FormatShape(packed.get_strides()),
                      FormatShape(packed.get_inner_blks()), FormatShape(packed.get_inner_idxs()));
}

absl::Status FloatProduct::Pack(const float* weights, void* packed) const try {
  Reorder(state_->plain_weights, weights, state_->weights, packed);
  return absl::OkStatus();
} catch (const dnnl::error& error) {
  return Failure(error);
}

size_t FloatProduct::scratch_bytes() const { return state_->scratch.get_size(); }

std::string FloatProduct::implementation() const {
  return absl::StrCat("oneDNN ", state_->descriptor.impl_info_str());
}

absl::Status FloatProduct::Run(const Arguments& arguments) const try {
  const State& state = *state_;
  // The sum stage reads the residual from the output.
  if (arguments.residual != nullptr) {
    std::memcpy(arguments.output, arguments.residual, state.output.get_size());
  }
  const auto bind = [](const Desc& desc, const void* data) {
    return dnnl::memory(desc, Engine(), const_cast<void*>(data));
  };
  state.primitive.execute(Stream(),
                          {{DNNL_ARG_SRC, bind(state.input, arguments.input)},
                           {DNNL_ARG_WEIGHTS, bind(state.weights, arguments.weights)},
                           {DNNL_ARG_BIAS, bind(state.bias, arguments.bias)},
                           {DNNL_ARG_DST, bind(state.output, arguments.output)},
                           {DNNL_ARG_SCRATCHPAD, bind(state.scratch, arguments.scratch)}});
  return absl::OkStatus();
} catch (const dnnl::error& error) {
  return Failure(error);
}

}  // namespace octavo::onednn
