#include "graph/onnx/opset.h"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "graph/ops/registry.h"

namespace octavo::onnx_import {
namespace {

// Opsets 8 to 10 only added types and attributes, or turned attributes into inputs, which the
// lowerings see for themselves. Opset 7 changed the meaning of broadcasting.
constexpr int kOldestCompatibleOpset = 7;

}  // namespace

absl::StatusOr<int> LoweringOpset(const std::string& type, int64_t opset) {
  const auto nearest =
      static_cast<int>(std::clamp<int64_t>(opset, kOldestCompatibleOpset, kMaxOpset));
  if (nearest == opset) return nearest;

  using Registry = onnx::OpSchemaRegistry;
  const int newest_known = Registry::DomainToVersionRange::Instance().Map().at("").second;
  if (opset > 0 && opset <= newest_known) {
    const onnx::OpSchema* schema = Registry::Schema(type, static_cast<int>(opset));
    if (schema != nullptr && schema == Registry::Schema(type, nearest)) return nearest;
  }
  return Unsupported("operator ", type, " of opset ", opset,
                     " is not supported; convert the model to", " an opset from ", kMinOpset,
                     " to ", kMaxOpset);
}

}  // namespace octavo::onnx_import
