// Under ONEDNN_MAX_CPU_ISA, every test of this program is meant for the code of that very level.

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <string>

#include "kernels/cpu/vector_width.h"
#include "kernels/onednn/isa.h"

namespace octavo::testing {
namespace {

class NeedsTheCappedLevel : public ::testing::Environment {
  void SetUp() override {
    const char* cap = std::getenv("ONEDNN_MAX_CPU_ISA");
    const std::string& level = onednn::DetectIsa().name;
    if (cap != nullptr && level != cap) GTEST_SKIP() << "This CPU lacks the cap " << cap;
  }
};

const auto* const kEnvironment = ::testing::AddGlobalTestEnvironment(new NeedsTheCappedLevel);

TEST(Cap, HoldsForOurOwnLoops) {
  const std::map<std::string, std::string> targets = {{"BASELINE", "SSE2"},
                                                      {"SSE41", "SSE2"},
                                                      {"AVX", "SSE2"},
                                                      {"AVX2", "AVX2"},
                                                      {"AVX2_VNNI", "AVX2"},
                                                      {"AVX512_CORE", "AVX3"},
                                                      {"AVX512_CORE_VNNI", "AVX3"},
                                                      {"AVX512_CORE_AMX", "AVX3"}};
  const onednn::Isa& isa = onednn::DetectIsa();
  // Cascade Lake has VNNI, but not the rest of what Highway's AVX3_DL needs.
  const bool has_dl = isa.vector_bits == 512 && !isa.saturates && __builtin_cpu_supports("gfni");
  const std::string expected = has_dl ? "AVX3_DL" : targets.at(isa.name);
  EXPECT_EQ(cpu::VectorTarget(), expected);
  EXPECT_EQ(isa.vectors, expected);

  cpu::LimitVectorWidth(128);
  EXPECT_EQ(cpu::VectorTarget(), "SSE2");
  cpu::LimitVectorWidth(512);
  EXPECT_EQ(cpu::VectorTarget(), expected);
}

}  // namespace
}  // namespace octavo::testing
