#include "graph/passes/evaluate.h"

#include <utility>

#include "graph/weight_cache.h"
#include "kernels/aligned_buffer.h"
#include "kernels/stop.h"
#include "kernels/workspace.h"

namespace octavo {
namespace {

constinit thread_local const Stop* evaluation_stop = nullptr;

}  // namespace

EvaluationScope::EvaluationScope(const Stop* stop) : outer_(std::exchange(evaluation_stop, stop)) {}
EvaluationScope::~EvaluationScope() { evaluation_stop = outer_; }

absl::Status EvaluationScope::CheckStop() {
  return evaluation_stop == nullptr ? absl::OkStatus() : evaluation_stop->Check();
}

absl::Status InferNode(Graph& graph, Node& node) {
  const Operands inputs = graph.OperandsOf(node);
  const InputSet constant_inputs = node.op->traits().constant_inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (Contains(constant_inputs, i) && inputs[i].present && inputs[i].constant == nullptr) {
      return Unsupported(node.label(), ": input ", i, " must be known before the model runs");
    }
  }
  const absl::StatusOr<TensorInfos> infos = node.op->Infer(inputs);
  if (!infos.ok()) return WithContext(infos.status(), node.label());
  if (infos->size() < node.outputs.size()) {
    return Invalid(node.label(), ": has ", node.outputs.size(), " outputs but makes ",
                   infos->size());
  }
  while (node.outputs.size() < infos->size()) node.outputs.push_back(graph.AddValue());
  for (size_t i = 0; i < infos->size(); ++i) {
    ABSL_RETURN_IF_ERROR(WithContext(CheckShape((*infos)[i].shape), node.label()));
    graph.values[node.outputs[i]].info = (*infos)[i];
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Op& op, const Operands& inputs,
                                             const TensorInfos& outputs, const Permutation& order) {
  if (op.traits().view) return std::vector{inputs[0].constant->Reshaped(outputs[0].shape)};

  std::vector<Tensor> results;
  std::vector<void*> output_data;
  for (const TensorInfo& info : outputs) {
    output_data.push_back(results.emplace_back(Tensor::Allocate(info)).mutable_data());
  }
  if (TotalBytes(outputs) == 0) return results;

  std::vector<const void*> input_data;
  for (const Operand& input : inputs) {
    input_data.push_back(input.constant == nullptr ? nullptr : input.constant->data());
  }
  WeightCache weights;
  ABSL_ASSIGN_OR_RETURN(const Kernel kernel, op.Compile({inputs, outputs, order, &weights}));
  const AlignedBuffer scratch(kernel.scratch_bytes);
  Workspace workspace;
  const absl::Status status =
      kernel.run({input_data, output_data, scratch.data(), &workspace, evaluation_stop});
  ABSL_RETURN_IF_ERROR(EvaluationScope::CheckStop());
  ABSL_RETURN_IF_ERROR(status);
  return results;
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Op& op, const Operands& inputs) {
  ABSL_ASSIGN_OR_RETURN(const TensorInfos outputs, op.Infer(inputs));
  return Evaluate(op, inputs, outputs);
}

TensorInfos InfosOf(const Graph& graph, const std::vector<ValueId>& ids) {
  TensorInfos infos;
  for (const ValueId id : ids) {
    if (id != kOmitted) infos.push_back(graph.info(id));
  }
  return infos;
}

size_t TotalBytes(const TensorInfos& infos) {
  size_t bytes = 0;
  for (const TensorInfo& info : infos) bytes += info.bytes();
  return bytes;
}

}  // namespace octavo
