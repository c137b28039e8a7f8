#include "graph/passes/pipeline.h"

#include "graph/passes/chain_elementwise.h"
#include "graph/passes/fold_quantization.h"
#include "graph/passes/fuse_attention.h"
#include "graph/passes/fuse_epilogues.h"
#include "graph/passes/fuse_float_patterns.h"
#include "graph/passes/fuse_rescales.h"
#include "graph/passes/move_quantization.h"
#include "graph/passes/tabulate.h"

namespace octavo {

absl::Status Fuse(Graph& graph, SharedConstants& shared, Decisions& decisions) {
  MoveQuantization(graph, decisions);
  FuseAttention(graph);
  FoldQuantization(graph);
  // Only now may a dequantized constant become float, which the later passes want it to be.
  ABSL_RETURN_IF_ERROR(FoldRemainingConstants(graph, shared));
  FuseRescales(graph);
  TabulateFunctions(graph);
  FuseFloatPatterns(graph);
  FuseEpilogues(graph);
  FuseFloatEpilogues(graph);
  ChainElementwise(graph);
  return absl::OkStatus();
}

}  // namespace octavo
