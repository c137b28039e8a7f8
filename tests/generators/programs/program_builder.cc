#include "tests/generators/programs/program_builder.h"

#include <utility>

#include "graph/plan/executor.h"
#include "graph/plan/program.h"
#include "server/operators/lower_program.h"
#include "server/operators/operator_tensor.h"

namespace octavo::testing {
namespace {

void Encode(const Tensor& tensor, v1::Tensor& message) {
  EncodeTensor(tensor.info(), std::string(tensor.data<char>(), tensor.bytes()), message);
}

// Replaces each name with its tensor.
void Inline(google::protobuf::Message& message, const std::map<std::string, Tensor>& values) {
  if (message.GetDescriptor() == v1::Operand::descriptor()) {
    auto& operand = static_cast<v1::Operand&>(message);
    if (!operand.has_name()) return;
    const Tensor& tensor = values.at(operand.name());
    return Encode(tensor, *operand.mutable_tensor());
  }
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    Inline(*message.GetReflection()->MutableMessage(&message, field), values);
  }
}

absl::StatusOr<std::vector<Tensor>> RunAlone(const v1::Operation& operation) {
  ABSL_ASSIGN_OR_RETURN(const Activations activations, FindActivations(operation, {}));
  ABSL_ASSIGN_OR_RETURN(Graph graph, LowerOperation(operation, activations));
  ABSL_ASSIGN_OR_RETURN(const auto program, Program::Create(std::move(graph), {.fuse = false}));
  return Executor().Run(*program, activations.tensors);
}

}  // namespace

v1::DataType EncodeType(DataType type) {
  v1::Tensor message;
  EncodeTensor({type}, "", message);
  return message.type();
}

Named ProgramBuilder::Input(const Tensor& tensor) {
  const std::string name = absl::StrCat("t", values_.size());
  values_[name] = tensor;
  v1::ProgramInput& input = *case_.request.mutable_program()->add_inputs();
  input.set_name(name);
  input.set_type(EncodeType(tensor.type()));
  const bool open = choices_.OneIn(2);
  for (const int64_t size : tensor.shape()) input.add_shape(open ? -1 : size);
  Encode(tensor, (*case_.request.mutable_inputs())[name]);
  return {name, tensor};
}

void ProgramBuilder::Set(v1::Operand* operand, const Tensor& tensor) {
  if (choices_.OneIn(16)) return operand->set_name(Input(tensor).name);
  Encode(tensor, *operand->mutable_tensor());
}

std::vector<Named> ProgramBuilder::Run() {
  v1::Operation& operation = *case_.request.mutable_program()->mutable_operations()->rbegin();
  v1::Operation alone = operation;
  Inline(alone, values_);
  const absl::StatusOr<std::vector<Tensor>> results = RunAlone(alone);
  case_.status.Update(results.status());
  std::vector<Named> outputs;
  for (size_t i = 0; results.ok() && i < results->size(); ++i) {
    outputs.push_back({absl::StrCat("t", values_.size()), (*results)[i]});
    values_[outputs.back().name] = outputs.back().tensor;
    operation.add_outputs(outputs.back().name);
  }
  return outputs;
}

void ProgramBuilder::Output(const Named& value) {
  case_.request.mutable_program()->add_outputs(value.name);
  case_.expected.push_back(value.tensor);
}

}  // namespace octavo::testing
