// What this CPU, under any ONEDNN_MAX_CPU_ISA cap, offers to int8 kernels.
#pragma once

#include <string>

namespace octavo::onednn {

struct Isa {
  // As ONEDNN_MAX_CPU_ISA spells it, such as "AVX2" or "AVX512_CORE_VNNI".
  std::string name;
  std::string cpu_model;
  std::string onednn_version;
  // The form that our own loops take; see cpu::VectorTarget.
  std::string vectors;
  int vector_bits = 128;
  // Whether oneDNN adds neighbouring products in saturating int16, as it does without VNNI.
  bool saturates = true;
  // Whether our own VNNI kernels run natively.
  bool runs_own_vnni = false;
  bool has_amx = false;
};

// Probes on the first call, and holds our own vector loops to the same cap. Call it once before
// starting threads that run kernels.
const Isa& DetectIsa();

}  // namespace octavo::onednn
