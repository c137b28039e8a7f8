#include <google/protobuf/text_format.h>

#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/operators/operator_tensor.h"
#include "tests/generators/programs/call.h"
#include "tests/generators/programs/generate.h"

namespace octavo::testing {
namespace {

std::string FindFault(const ProgramCase& generated) {
  if (!generated.status.ok()) {
    return absl::StrCat("the last operation is refused: ", generated.status.ToString());
  }
  std::array<v1::RunResponse, 2> responses;
  const absl::Status status = CallNewApi(generated.request, {}, responses);
  if (!status.ok()) return absl::StrCat("the program is refused: ", status.ToString());
  for (const v1::RunResponse& response : responses) {
    if (response.outputs_size() != std::ssize(generated.expected)) return "outputs are missing";
    for (int i = 0; i < response.outputs_size(); ++i) {
      const absl::StatusOr<Tensor> got = ViewTensor(response.outputs(i));
      if (got.ok() && *got == generated.expected[i]) continue;
      return absl::StrCat(generated.request.program().outputs(i),
                          " differs from what its operation gives alone");
    }
  }
  return "";
}

}  // namespace

absl::Status CheckProgram(const ProgramCase& generated) {
  const std::string fault = FindFault(generated);
  if (fault.empty()) return absl::OkStatus();
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetTruncateStringFieldLongerThan(8);
  std::string text;
  if (!printer.PrintToString(generated.request, &text)) text = "(it cannot be printed)";
  return absl::InternalError(absl::StrCat(fault, "\n", text));
}

}  // namespace octavo::testing
