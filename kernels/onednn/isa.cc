#include "kernels/onednn/isa.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "kernels/cpu/vector_width.h"
#include "kernels/onednn/runtime.h"

namespace octavo::onednn {
namespace {

struct Level {
  dnnl::cpu_isa isa;
  std::string_view name;
  int vector_bits;
  bool vnni;
};

// Best first. A level's bits include those of every level that it extends.
constexpr std::array kLevels = {
    Level{dnnl::cpu_isa::avx512_core_amx, "AVX512_CORE_AMX", 512, true},
    Level{dnnl::cpu_isa::avx512_core_vnni, "AVX512_CORE_VNNI", 512, true},
    Level{dnnl::cpu_isa::avx512_core, "AVX512_CORE", 512, false},
    Level{dnnl::cpu_isa::avx2_vnni, "AVX2_VNNI", 256, true},
    Level{dnnl::cpu_isa::avx2, "AVX2", 256, false},
    Level{dnnl::cpu_isa::avx, "AVX", 128, false},
    Level{dnnl::cpu_isa::sse41, "SSE41", 128, false},
    Level{dnnl::cpu_isa::isa_default, "BASELINE", 128, false},
};

// Convolves the largest inputs with the largest weights and sees whether the sums are whole.
bool ProbeSaturates() {
  using Type = dnnl::memory::data_type;
  using Tag = dnnl::memory::format_tag;
  constexpr int64_t kSize = 64;
  const dnnl::memory::desc input({1, kSize, 1, 1}, Type::u8, Tag::nhwc);
  const dnnl::memory::desc weights({kSize, kSize, 1, 1}, Type::s8, Tag::oihw);
  const dnnl::memory::desc output({1, kSize, 1, 1}, Type::s32, Tag::nhwc);
  const dnnl::convolution_forward::primitive_desc descriptor(
      Engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, input,
      {weights.get_dims(), Type::s8, Tag::any}, output, {1, 1}, {0, 0}, {0, 0}, SharedAttributes());

  std::vector<uint8_t> inputs(kSize, 255);
  std::vector<int32_t> sums(kSize);
  const dnnl::memory packed(descriptor.weights_desc(), Engine());
  Reorder(weights, std::vector<int8_t>(kSize * kSize, 127).data(), packed.get_desc(),
          packed.get_data_handle());
  dnnl::convolution_forward(descriptor)
      .execute(Stream(),
               {{DNNL_ARG_SRC, dnnl::memory(input, Engine(), inputs.data())},
                {DNNL_ARG_WEIGHTS, packed},
                {DNNL_ARG_DST, dnnl::memory(output, Engine(), sums.data())},
                {DNNL_ARG_SCRATCHPAD, dnnl::memory(descriptor.scratchpad_desc(), Engine())}});
  return std::ranges::count(sums, kSize * 255 * 127) != kSize;
}

std::string CpuModel() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name")) {
      return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
  }
  return "unknown";
}

Isa Probe() {
  const auto effective = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  const Level& level = *std::ranges::find_if(kLevels, [&](const Level& candidate) {
    return (static_cast<unsigned>(candidate.isa) & ~effective) == 0;
  });
  cpu::CapVectors(level.vector_bits, level.vnni);
  const dnnl::version_t& version = *dnnl::version();
  return {.name = std::string(level.name),
          .cpu_model = CpuModel(),
          .onednn_version = absl::StrCat(version.major, ".", version.minor, ".", version.patch),
          .vectors = std::string(cpu::VectorTarget()),
          .vector_bits = level.vector_bits,
          .saturates = !level.vnni || ProbeSaturates(),
          .runs_own_vnni = cpu::UsesVnni(),
          .has_amx = level.isa == dnnl::cpu_isa::avx512_core_amx};
}

}  // namespace

const Isa& DetectIsa() {
  static const Isa isa = Probe();
  return isa;
}

}  // namespace octavo::onednn
