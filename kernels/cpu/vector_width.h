// Which of their compiled forms our vector loops take. Change it only while no other thread runs
// kernels.
#pragma once

#include <string_view>

namespace octavo::cpu {

// Keeps every loop, from now on, to vectors of at most `bits`, and off VNNI unless it is allowed.
void CapVectors(int bits, bool allows_vnni);

// A further limit within the cap, which the next call replaces. For tests.
void LimitVectorWidth(int bits);

// Highway's name for the form that runs: "SSE2", "AVX2", "AVX3" (AVX-512) or "AVX3_DL" (with VNNI).
std::string_view VectorTarget();
int VectorBits();
// True with AVX-512 from Ice Lake and Zen 4 onwards.
bool UsesVnni();

}  // namespace octavo::cpu
