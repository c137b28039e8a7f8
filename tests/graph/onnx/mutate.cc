#include "tests/graph/onnx/mutate.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "graph/onnx/import.h"
#include "graph/ops/registry.h"
#include "graph/plan/executor.h"
#include "graph/plan/program.h"
#include "graph/type_code.h"
#include "kernels/cpu/cast.h"

namespace octavo::testing {
namespace {

class Mutator {
 public:
  Mutator(onnx::ModelProto& model, Random& random)
      : model_(model), graph_(*model.mutable_graph()), random_(random) {}

  void Change() {
    const auto change = random_.Pick<void (Mutator::*)()>(
        {&Mutator::ChangeAttribute, &Mutator::ChangeAttribute, &Mutator::AddAttribute,
         &Mutator::ChangeElement, &Mutator::ChangeElement, &Mutator::ReplaceOperand,
         &Mutator::Rewire, &Mutator::SwapOperator, &Mutator::ChangeInput, &Mutator::ChangeOpset});
    (this->*change)();
  }

 private:
  template <typename List>
  auto& Any(List& list) {
    return *std::next(list.begin(), random_.Int(0, std::ssize(list) - 1));
  }
  onnx::NodeProto& AnyNode() { return Any(*graph_.mutable_node()); }

  int64_t OddInt() {
    if (!random_.OneIn(3)) return random_.Int(-3, 7);
    if (random_.OneIn(4)) return std::numeric_limits<int64_t>::max() ^ -random_.Int(0, 1);
    const int64_t power = int64_t{1} << random_.Pick({8, 16, 20, 30, 31, 32, 39, 62});
    return random_.Pick({power, power - 1, -power});
  }

  float OddFloat() {
    using Limits = std::numeric_limits<float>;
    return random_.Pick({0.0f, -1.0f, 0.3f, 2.0f, 1e9f, Limits::denorm_min(), Limits::max(),
                         Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()});
  }

  int32_t AnyType() { return random_.Pick({1, 1, 1, 2, 2, 3, 3, 6, 7, 7, 7, 9, 10, 11, 13}); }

  void SetOdd(onnx::AttributeProto& attribute) {
    attribute.set_i(OddInt());
    attribute.set_f(OddFloat());
    attribute.set_s(
        random_.Pick({"", "SAME_UPPER", "SAME_LOWER", "VALID", "linear", "cubic", "edge", "reflect",
                      "wrap", "align_corners", "ceil", "max", "ij,kj", "a->"}));
    auto& list = *attribute.mutable_ints();
    if (list.empty() || random_.OneIn(4)) list.resize(static_cast<int>(random_.Int(0, 5)), 1);
    if (!list.empty()) Any(list) = OddInt();
    if (random_.OneIn(4)) std::ranges::fill(list, OddInt());
  }

  void ChangeAttribute() {
    auto& attributes = *AnyNode().mutable_attribute();
    if (attributes.empty()) return;
    if (random_.OneIn(8)) return attributes.RemoveLast();
    SetOdd(Any(attributes));
  }

  void AddAttribute() {
    onnx::NodeProto& node = AnyNode();
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), kMaxOpset);
    if (schema == nullptr || schema->attributes().empty()) return;
    // The schema's own order is unspecified.
    std::map<std::string, onnx::AttributeProto::AttributeType> kinds;
    for (const auto& [name, attribute] : schema->attributes()) kinds[name] = attribute.type;
    const auto& [name, kind] = Any(kinds);
    auto& attributes = *node.mutable_attribute();
    const auto given = std::ranges::find(attributes, name, &onnx::AttributeProto::name);
    onnx::AttributeProto& attribute = given == attributes.end() ? *attributes.Add() : *given;
    attribute.set_name(name);
    attribute.set_type(kind);
    SetOdd(attribute);
  }

  void ChangeElement() {
    if (graph_.initializer().empty()) return;
    onnx::TensorProto& tensor = Any(*graph_.mutable_initializer());
    if (!tensor.float_data().empty()) Any(*tensor.mutable_float_data()) = OddFloat();
    if (!tensor.int64_data().empty()) Any(*tensor.mutable_int64_data()) = OddInt();
    if (!tensor.int32_data().empty())
      Any(*tensor.mutable_int32_data()) = static_cast<int32_t>(OddInt());
    if (!tensor.dims().empty() && random_.OneIn(8)) Any(*tensor.mutable_dims()) = OddInt();
  }

  // With a sound constant of any type and small shape.
  void ReplaceOperand() {
    onnx::TensorProto& tensor = *graph_.add_initializer();
    tensor.set_name(absl::StrCat("added", graph_.initializer_size()));
    tensor.set_data_type(AnyType());
    TensorInfo info{*TypeFromCode(tensor.data_type()), Shape(random_.Pick({0, 1, 1, 1, 2, 3, 4}))};
    for (int64_t& size : info.shape) tensor.add_dims(size = random_.Int(0, 4));
    std::vector<int64_t> values(info.count());
    std::ranges::generate(values, [&] { return OddInt(); });
    Tensor data = Tensor::Allocate(info);
    cpu::Cast(DataType::kInt64, values.data(), info.type, data.mutable_data(), info.count());
    tensor.set_raw_data(data.data<char>(), data.bytes());
    AnyOperand() = tensor.name();
  }

  std::string& AnyOperand() {
    auto& inputs = *AnyNode().mutable_input();
    return inputs.empty() || random_.OneIn(8) ? *inputs.Add() : Any(inputs);
  }

  void Rewire() {
    if (random_.OneIn(8)) return AnyNode().add_output(absl::StrCat("extra", random_.Int(0, 99)));
    const std::string name = random_.OneIn(2) ? AnyNode().output(0) : AnyOperand();
    AnyOperand() = random_.OneIn(6) ? "" : name;
  }

  void SwapOperator() {
    onnx::NodeProto& node = AnyNode();
    const std::span<const OperatorEntry> table = OperatorTable();
    const OperatorEntry& entry = Any(table);
    node.set_op_type(entry.type);
    node.set_domain(entry.domain);
    if (!random_.OneIn(4)) node.clear_attribute();
    while (node.input_size() > entry.max_inputs) node.mutable_input()->RemoveLast();
    while (node.input_size() < entry.min_inputs) node.add_input(AnyNode().output(0));
  }

  void ChangeInput() {
    if (graph_.input().empty()) return;
    auto& type = *Any(*graph_.mutable_input()).mutable_type()->mutable_tensor_type();
    auto& dimensions = *type.mutable_shape()->mutable_dim();
    if (random_.OneIn(5)) return type.set_elem_type(AnyType());
    if (dimensions.empty() || random_.OneIn(6)) return dimensions.Add()->set_dim_value(1);
    if (random_.OneIn(6)) return dimensions.RemoveLast();
    Any(dimensions).set_dim_value(random_.OneIn(4) ? 0 : OddInt());
  }

  void ChangeOpset() { model_.mutable_opset_import(0)->set_version(random_.Int(5, 28)); }

  onnx::ModelProto& model_;
  onnx::GraphProto& graph_;
  Random& random_;
};

}  // namespace

std::string Mutate(onnx::ModelProto model, Random& random) {
  const int changes = random.Pick({1, 1, 2, 3});
  const bool in_bytes = random.OneIn(8);
  for (int i = 0; i < changes && !in_bytes; ++i) Mutator(model, random).Change();
  std::string bytes = model.SerializeAsString();
  for (int i = 0; i < changes && in_bytes; ++i) {
    bytes[random.Int(0, std::ssize(bytes) - 1)] ^= static_cast<char>(1 << random.Int(0, 7));
  }
  if (in_bytes && random.OneIn(8)) bytes.resize(random.Int(0, std::ssize(bytes)));
  return bytes;
}

absl::Status LoadAndRun(const std::string& bytes, Random& random) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, ImportOnnxBytes(bytes));
  constexpr size_t kLimit = 1 << 20;
  const ProgramOptions options{.fuse = !random.OneIn(4),
                               .max_output_bytes = kLimit,
                               .max_arena_bytes = kLimit,
                               .max_loop_iterations = 100};
  ABSL_ASSIGN_OR_RETURN(const auto program, Program::Create(std::move(graph), options));
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> inputs, program->SampleInputs());
  for (Tensor& input : inputs) {
    input = random.Uniform(input.info(), IsFloat(input.type()) ? -2 : 0,
                           IsEightBit(input.type()) ? 127 : 2);
  }
  return Executor().Run(*program, inputs).status();
}

}  // namespace octavo::testing
