#include "kernels/onednn/tile_convolution.h"

#include <array>
#include <atomic>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "kernels/onednn/runtime.h"

namespace octavo::onednn {
namespace {

class GeneratedConvolution final : public TileConvolution {
 public:
  GeneratedConvolution(const dnnl::convolution_forward::primitive_desc& descriptor,
                       dnnl::memory::desc rows)
      : primitive_(descriptor),
        name_(descriptor.impl_info_str()),
        rows_(std::move(rows)),
        input_(descriptor.src_desc()),
        packed_(descriptor.weights_desc()),
        sums_(descriptor.dst_desc()),
        scratchpad_(descriptor.scratchpad_desc()),
        scratchpad_bytes_(scratchpad_.get_size()) {
    const bool has_groups = packed_.get_ndims() > input_.get_ndims();
    pairs_neighbours_ = !has_groups && packed_.get_dims()[1] % 2 == 0 &&
                        packed_.get_inner_nblks() > 0 && packed_.get_inner_idxs().back() == 1 &&
                        packed_.get_inner_blks().back() == 4;
  }

  ~GeneratedConvolution() override {
    for (const std::atomic<Arguments*>& spare : spares_) delete spare.load();
  }

  const std::string& name() const override { return name_; }
  bool pairs_neighbours() const override { return pairs_neighbours_; }

  AlignedBuffer Pack(const int8_t* rows) const override {
    AlignedBuffer packed(packed_.get_size());
    Reorder(rows_, rows, packed_, packed.data());
    return packed;
  }

  bool PacksLike(const TileConvolution& other) const override {
    return packed_ == static_cast<const GeneratedConvolution&>(other).packed_;
  }

  void Run(const uint8_t* input, const AlignedBuffer& packed, int32_t* sums,
           Workspace& workspace) const override {
    Scratch scratch(workspace);
    const std::byte* scratchpad = scratch.Take<std::byte>(scratchpad_bytes_);
    std::unique_ptr<Arguments> arguments = TakeArguments();
    const auto bind = [&](int index, int role, const void* data) {
      (*arguments)[index].set_data_handle(const_cast<void*>(data));
      return dnnl_exec_arg_t{role, (*arguments)[index].get()};
    };
    const std::array bound = {bind(0, DNNL_ARG_SRC, input),
                              bind(1, DNNL_ARG_WEIGHTS, packed.data()), bind(2, DNNL_ARG_DST, sums),
                              bind(3, DNNL_ARG_SCRATCHPAD, scratchpad)};
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), Stream().get(), bound.size(), bound.data()),
        "could not run a convolution");
    // Each that it displaces moves up a place, until one is free.
    for (std::atomic<Arguments*>& spare : spares_) {
      arguments.reset(spare.exchange(arguments.release()));
      if (arguments == nullptr) return;
    }
  }

 private:
  // Input, weights, sums and scratchpad. Making them costs as much as a small tile's products.
  using Arguments = std::array<dnnl::memory, 4>;

  std::unique_ptr<Arguments> TakeArguments() const {
    for (std::atomic<Arguments*>& spare : spares_) {
      if (spare.load(std::memory_order_relaxed) == nullptr) continue;
      if (Arguments* taken = spare.exchange(nullptr)) return std::unique_ptr<Arguments>(taken);
    }
    const auto unbound = [](const dnnl::memory::desc& layout) {
      return dnnl::memory(layout, Engine(), DNNL_MEMORY_NONE);
    };
    return std::make_unique<Arguments>(
        Arguments{unbound(input_), unbound(packed_), unbound(sums_), unbound(scratchpad_)});
  }

  dnnl::convolution_forward primitive_;
  std::string name_;
  dnnl::memory::desc rows_;
  dnnl::memory::desc input_;
  dnnl::memory::desc packed_;
  dnnl::memory::desc sums_;
  dnnl::memory::desc scratchpad_;
  size_t scratchpad_bytes_;
  bool pairs_neighbours_;
  // Owned, or null.
  mutable std::array<std::atomic<Arguments*>, 32> spares_ = {};
};

}  // namespace

std::unique_ptr<const TileConvolution> TileConvolution::Create(const ProductShape& tile) {
  using Type = dnnl::memory::data_type;
  using Tag = dnnl::memory::format_tag;
  // oneDNN does best with two spatial axes, and with the rows of a matrix along the last.
  std::array<WindowAxis, 3> axes = tile.window.axes;
  int64_t batch = tile.batch;
  if (tile.window.taps() == 1) {
    axes = {{{}, {}, {.input = tile.positions(), .output = tile.positions()}}};
    batch = 1;
  }
  const bool is_planar = axes[0].kernel == 1;
  if (is_planar) batch *= axes[0].output;

  dnnl::memory::dims input = {batch, tile.input_channels()};
  dnnl::memory::dims sums = {batch, tile.channels()};
  dnnl::memory::dims weights = {tile.group_outputs, tile.group_inputs};
  dnnl::memory::dims strides;
  dnnl::memory::dims gaps;
  for (const WindowAxis& axis : std::span(axes).subspan(is_planar ? 1 : 0)) {
    input.push_back(axis.input);
    sums.push_back(axis.output);
    weights.push_back(axis.kernel);
    strides.push_back(axis.stride);
    gaps.push_back(axis.dilation - 1);
  }
  Tag rows = is_planar ? Tag::hwio : Tag::dhwio;
  if (tile.groups > 1) {
    weights.insert(weights.begin(), tile.groups);
    rows = is_planar ? Tag::hwigo : Tag::dhwigo;
  }
  const Tag channels_last = is_planar ? Tag::nhwc : Tag::ndhwc;
  const dnnl::memory::dims no_padding(strides.size());
  const dnnl::convolution_forward::primitive_desc descriptor(
      Engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      {input, Type::u8, channels_last}, {weights, Type::s8, Tag::any},
      {sums, Type::s32, channels_last}, strides, gaps, no_padding, no_padding, SharedAttributes(),
      /*allow_empty=*/true);
  if (!descriptor) return nullptr;
  // The plain fallbacks are "ref" and an im2col called "gemm", not to be confused with "brgemm".
  const std::string_view name = descriptor.impl_info_str();
  if (absl::StrContains(name, "ref") ||
      (absl::StrContains(name, "gemm") && !absl::StrContains(name, "brg"))) {
    return nullptr;
  }
  return std::make_unique<GeneratedConvolution>(descriptor,
                                                dnnl::memory::desc(weights, Type::s8, rows));
}

}  // namespace octavo::onednn
