#include "tests/generators/models/model.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/type_code.h"

namespace octavo::testing {
namespace {

std::string Name(Id id) { return id == kNone ? "" : absl::StrCat("v", id); }

bool IsMicrosoft(const std::string& type) {
  if (type == "QLinearConv" || type == "QLinearMatMul") return false;
  return type.starts_with("QLinear") || type == "QGemm" || type == "MatMulIntegerToFloat" ||
         type == "DynamicQuantizeMatMul";
}

void Write(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int32_t>(TypeCode(tensor.type())));
  for (const int64_t size : tensor.shape()) proto.add_dims(size);
  proto.set_raw_data(std::string(tensor.data<char>(), tensor.bytes()));
}

void Write(const ModelPort& port, bool with_shape, onnx::ValueInfoProto& proto) {
  proto.set_name(Name(port.id));
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(TypeCode(port.info.type)));
  if (!with_shape) return;
  auto& shape = *type.mutable_shape();
  for (const int64_t size : port.info.shape) {
    auto& dimension = *shape.add_dim();
    if (size >= 0) dimension.set_dim_value(size);
  }
}

void Write(const AttributeValue& value, onnx::AttributeProto& proto) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* list = std::get_if<Shape>(&value)) {
    proto.set_type(onnx::AttributeProto::INTS);
    for (const int64_t entry : *list) proto.add_ints(entry);
  } else {
    proto.set_type(onnx::AttributeProto::TENSOR);
    Write(std::get<Tensor>(value), *proto.mutable_t());
  }
}

std::string Text(const Tensor& tensor) {
  if (tensor.count() > 5) return FormatInfo(tensor.info());
  return absl::StrCat(FormatInfo(tensor.info()), "{", absl::StrJoin(tensor.ToFloats(), ","), "}");
}

std::string Text(const AttributeValue& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return absl::StrCat(*integer);
  if (const auto* real = std::get_if<float>(&value)) return absl::StrCat(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* list = std::get_if<Shape>(&value)) return FormatShape(*list);
  return Text(std::get<Tensor>(value));
}

}  // namespace

std::string Serialize(const Model& model) {
  onnx::ModelProto proto;
  proto.set_ir_version(10);
  proto.add_opset_import()->set_version(21);
  auto& microsoft = *proto.add_opset_import();
  microsoft.set_domain("com.microsoft");
  microsoft.set_version(1);
  onnx::GraphProto& graph = *proto.mutable_graph();
  graph.set_name("generated");
  for (const ModelPort& port : model.inputs) Write(port, true, *graph.add_input());
  for (const ModelPort& port : model.outputs) Write(port, false, *graph.add_output());
  for (const auto& [id, tensor] : model.constants) {
    onnx::TensorProto& initializer = *graph.add_initializer();
    initializer.set_name(Name(id));
    Write(tensor, initializer);
  }
  for (const ModelNode& node : model.nodes) {
    onnx::NodeProto& written = *graph.add_node();
    written.set_name(Name(node.outputs[0]));
    written.set_op_type(node.type);
    if (IsMicrosoft(node.type)) written.set_domain(microsoft.domain());
    for (const Id id : node.inputs) written.add_input(Name(id));
    for (const Id id : node.outputs) written.add_output(Name(id));
    for (const auto& [name, value] : node.attributes) {
      onnx::AttributeProto& attribute = *written.add_attribute();
      attribute.set_name(name);
      Write(value, attribute);
    }
  }
  return proto.SerializeAsString();
}

std::string Describe(const Model& model) {
  const auto operand = [&](std::string* out, Id id) {
    *out += model.constants.contains(id) ? Text(model.constants.at(id)) : Name(id);
  };
  std::string text;
  for (const ModelPort& port : model.inputs) {
    absl::StrAppend(&text, "input ", Name(port.id), " ", FormatInfo(port.info), "\n");
  }
  for (const ModelNode& node : model.nodes) {
    absl::StrAppend(&text, absl::StrJoin(node.outputs, ", ", operand), " = ", node.type, "(",
                    absl::StrJoin(node.inputs, ", ", operand), ")");
    for (const auto& [name, value] : node.attributes) {
      absl::StrAppend(&text, " ", name, "=", Text(value));
    }
    text += "\n";
  }
  text += "outputs";
  for (const ModelPort& port : model.outputs) absl::StrAppend(&text, " ", Name(port.id));
  return text;
}

std::string Describe(const Request& request) {
  std::string text;
  for (const Tensor& tensor : request) text += FormatShape(tensor.shape());
  return text;
}

}  // namespace octavo::testing
