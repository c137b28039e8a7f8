// Builds a program of the operator API, and runs each operation alone and unfused as it is added.
// That gives a generator the shapes to go on from, and the bytes that the whole program must give.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "octavo/v1/operator_service.pb.h"
#include "tests/generators/choices.h"

namespace octavo::testing {

struct ProgramCase {
  v1::RunRequest request;
  std::vector<Tensor> expected;
  // Not OK if an operation was refused alone. It is then the program's last.
  absl::Status status;
};

// An input of the program, or an output of an operation.
struct Named {
  std::string name;
  Tensor tensor;
};

class ProgramBuilder {
 public:
  explicit ProgramBuilder(Choices& choices) : choices_(choices) {}

  Named Input(const Tensor& tensor);
  // Makes `operand` a constant, or now and then an input.
  void Set(v1::Operand* operand, const Tensor& tensor);

  // The operation to fill in, and then to Run. Run gives no outputs if it is refused.
  v1::Operation& Next() { return *case_.request.mutable_program()->add_operations(); }
  std::vector<Named> Run();

  void Output(const Named& value);
  ProgramCase Finish() && { return std::move(case_); }

 private:
  Choices& choices_;
  ProgramCase case_;
  std::map<std::string, Tensor> values_;
};

v1::DataType EncodeType(DataType type);

}  // namespace octavo::testing
