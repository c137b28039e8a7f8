#include "tests/graph/onnx/models.h"

#include <onnx/defs/parser.h>

#include "absl/log/check.h"
#include "graph/onnx/import.h"
#include "graph/plan/executor.h"
#include "graph/plan/program.h"

namespace octavo::testing {

onnx::ModelProto ParseModel(std::string_view graph, int opset) {
  const std::string text = absl::StrCat(R"(<ir_version: 10, opset_import: ["" : )", opset,
                                        R"(, "com.microsoft" : 1]>)", graph);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  CHECK(status.IsOK()) << status.ErrorMessage();
  return model;
}

absl::StatusOr<Graph> Import(const onnx::ModelProto& model) {
  return ImportOnnxBytes(model.SerializeAsString());
}

absl::StatusOr<Tensor> RunImported(absl::StatusOr<Graph> graph, const std::vector<Tensor>& inputs) {
  ABSL_RETURN_IF_ERROR(graph.status());
  ABSL_ASSIGN_OR_RETURN(const auto program, Program::Create(*std::move(graph)));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, Executor().Run(*program, inputs));
  return outputs.front();
}

}  // namespace octavo::testing
