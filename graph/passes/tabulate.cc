#include "graph/passes/tabulate.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <numeric>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "graph/ops/quantized_elementwise.h"
#include "graph/passes/evaluate.h"
#include "graph/passes/quantized_value.h"

namespace octavo {
namespace {

// A value as a function of the 8-bit `origin`: what it is for each byte.
struct Function {
  ValueId origin;
  Tensor table;
};

Tensor EveryByte(DataType type) {
  Tensor table = Tensor::Allocate({type, {256}});
  std::iota(table.mutable_data<uint8_t>(), table.mutable_data<uint8_t>() + 256, 0);
  return table;
}

class Tabulator {
 public:
  explicit Tabulator(Editor& editor) : editor_(editor) {}

  void Visit(const Node& node) {
    if (node.outputs.size() != 1 || functions_.contains(node.outputs[0]) ||
        !(node.op->traits().elementwise || FormatOf(editor_, &node))) {
      return;
    }
    const std::optional<Function> function = Compose(node);
    if (!function) return;
    const ValueId output = node.outputs[0];
    const DataType type = function->table.type();
    if (!IsEightBit(type)) {
      functions_[output] = *function;
    } else if (function->table == EveryByte(editor_.info(function->origin).type)) {
      editor_.Bypass(output, function->origin);
    } else {
      ByteTable table;
      std::copy_n(function->table.data<uint8_t>(), table.size(), table.begin());
      const ValueId result =
          editor_.Add(std::make_shared<LookUpOp>(table, type), {function->origin});
      functions_[result] = *function;
      editor_.Replace(output, result);
    }
  }

 private:
  std::optional<Function> FunctionOf(ValueId id) const {
    if (const auto found = functions_.find(id); found != functions_.end()) return found->second;
    const DataType type = editor_.info(id).type;
    if (!IsEightBit(type) || editor_.constant(id)) return std::nullopt;
    return Function{id, EveryByte(type)};
  }

  // Empty unless every input is one constant or a function of the same origin.
  std::optional<Function> Compose(const Node& node) const {
    ValueId origin = kOmitted;
    std::deque<Tensor> tensors;
    Operands operands;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kOmitted) {
        operands.push_back({{.shape = {0}}});
        continue;
      }
      if (editor_.Scalar(id)) {
        tensors.push_back(editor_.constant(id)->Reshaped({}));
      } else {
        const std::optional<Function> input = FunctionOf(id);
        if (!input || !Contains(node.op->traits().data_inputs, i) ||
            (origin != kOmitted && origin != input->origin)) {
          return std::nullopt;
        }
        origin = input->origin;
        tensors.push_back(input->table);
      }
      operands.push_back({tensors.back().info(), &tensors.back(), true});
    }
    if (origin == kOmitted || editor_.info(origin).shape != editor_.info(node.outputs[0]).shape) {
      return std::nullopt;
    }
    const absl::StatusOr<std::vector<Tensor>> results = Evaluate(*node.op, operands);
    if (!results.ok()) return std::nullopt;
    return Function{origin, results->front()};
  }

  Editor& editor_;
  absl::flat_hash_map<ValueId, Function> functions_;
};

}  // namespace

void TabulateFunctions(Graph& graph) {
  Editor editor(graph);
  Tabulator tabulator(editor);
  editor.ForEachNode([&](const Node& node) { tabulator.Visit(node); });
}

}  // namespace octavo
