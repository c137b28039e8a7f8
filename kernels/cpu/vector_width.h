// Which of their compiled forms our vector loops take.
#pragma once

namespace octavo::cpu {

// Keeps every loop to vectors of at most `bits`. Call it before other threads run kernels.
void LimitVectorWidth(int bits, bool allows_vnni = true);

// Whether our own products use VNNI, as they do with AVX-512 from Ice Lake and Zen 4 onwards.
bool UsesVnni();

}  // namespace octavo::cpu
