#include "tests/generators/models/check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graph/onnx/import.h"
#include "graph/plan/executor.h"
#include "graph/plan/program.h"
#include "tests/generators/models/reference.h"

namespace octavo::testing {
namespace {

using Answer = absl::StatusOr<std::vector<Tensor>>;

std::vector<double> ElementsOf(const Tensor& tensor) {
  return VisitType(tensor.type(), [&]<typename T>(T) {
    return std::vector<double>(tensor.values<T>().begin(), tensor.values<T>().end());
  });
}

// Each of these functions returns what is wrong, or nothing.

// Also narrows `expected` to what the engine gave, since its later steps have read that.
std::string Adopt(const Tensor& got, Enclosure& expected, Coverage& coverage) {
  const TensorInfo info{expected.type, expected.shape};
  if (got.info() != info) return absl::StrCat(FormatInfo(got.info()), ", not ", FormatInfo(info));
  const std::vector<double> values = ElementsOf(got);
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < values.size(); ++i) {
    Interval& x = expected.elements[i];
    if (!(values[i] >= x.low && values[i] <= x.high)) {
      return absl::StrFormat("%.9g at element %d of %s, not from %.9g to %.9g", values[i], i,
                             FormatInfo(info), x.low, x.high);
    }
    ++coverage.elements;
    coverage.pinned += x.high - x.low <= (IsFloat(got.type()) ? largest / 1000 : 0) ? 1 : 0;
    // A fused reader of a float may have derived it again, with four roundings of its own.
    const double slack = IsFloat(got.type()) ? 0x1p-22 * x.terms : 0;
    x.low = std::max(x.low, values[i] - slack);
    x.high = std::min(x.high, values[i] + slack);
  }
  return "";
}

std::string CompareWithReference(const Model& model, const Request& request, const Answer& answer,
                                 bool fused, Coverage& coverage) {
  std::map<Id, Enclosure> values;
  std::string fault;
  const auto keep = [&](Id id, Enclosure value) {
    const auto port = std::ranges::find(model.outputs, id, &ModelPort::id);
    if (port != model.outputs.end() && answer.ok() && fault.empty()) {
      fault = Adopt((*answer)[port - model.outputs.begin()], value, coverage);
      if (!fault.empty()) fault = absl::StrCat("v", id, " is ", fault);
    }
    values[id] = std::move(value);
  };
  const ModelNode* current = nullptr;
  try {
    for (const auto& [id, tensor] : model.constants) keep(id, Enclosure::Of(tensor));
    for (size_t i = 0; i < request.size(); ++i) keep(model.inputs[i].id, Enclosure::Of(request[i]));
    for (const ModelNode& node : model.nodes) {
      current = &node;
      Operation operation{node, {}, fused};
      for (const Id id : node.inputs)
        operation.inputs.push_back(id == kNone ? nullptr : &values[id]);
      std::vector<Enclosure> results = Evaluate(operation);
      for (size_t i = 0; i < results.size(); ++i) keep(node.outputs[i], std::move(results[i]));
    }
  } catch (const NoResult& refusal) {
    ++(refusal.invalid ? coverage.invalid : coverage.undefined);
    if (!refusal.invalid || !answer.ok()) return fault;
    // Steps with nothing to write are not run, and so do not see an index that is out of range.
    const bool is_empty = std::ranges::any_of(
        values, [](const auto& entry) { return entry.second.elements.empty(); });
    if (is_empty && current->type == "Gather") return fault;
    return absl::StrCat("it is answered, but at v", current->outputs[0], " ", refusal.reason);
  }
  ++coverage.valid;
  return answer.ok() ? fault : absl::StrCat("it is refused: ", answer.status().ToString());
}

std::string CompareBytes(const Answer& got, const Answer& expected) {
  if (got.status() != expected.status()) {
    return absl::StrCat("the status is ", got.status().ToString(), ", but a new program's is ",
                        expected.status().ToString());
  }
  for (size_t i = 0; got.ok() && i < got->size(); ++i) {
    if ((*got)[i] != (*expected)[i]) {
      return absl::StrCat("output ", i, ", ", FormatInfo((*got)[i].info()),
                          ", differs from a new program's ", FormatInfo((*expected)[i].info()));
    }
  }
  return "";
}

class Checker {
 public:
  Checker(const ModelCase& generated, const Graph& graph)
      : model_(generated.model), requests_(generated.requests), graph_(graph) {}

  std::string Run(Coverage& coverage) {
    const auto fused = Program::Create(graph_);
    const auto warmed = Program::Create(graph_);
    const auto unfused = Program::Create(graph_, {.fuse = false});
    for (const auto* program : {&fused, &warmed, &unfused}) {
      if (!program->ok()) return absl::StrCat("it does not load: ", program->status().ToString());
    }
    for (size_t i = 0; i < requests_.size(); ++i) {
      const Request& request = requests_[i];
      const Answer& answer =
          fresh_.emplace_back(Executor().Run(**Program::Create(graph_), request));
      const Answer plain = executor_.Run(**unfused, request);
      Coverage ignored;
      Note(i, "fused", CompareWithReference(model_, request, answer, true, coverage));
      Note(i, "unfused", CompareWithReference(model_, request, plain, false, ignored));
      if (plain.status().code() != answer.status().code() || absl::IsInternal(answer.status())) {
        Note(i, "fused",
             absl::StrCat(answer.status().ToString(), ", and unfused ", plain.status().ToString()));
      }
      Note(i, "in order", CompareBytes(executor_.Run(**fused, request), answer));
    }
    if (const absl::Status status = (*warmed)->WarmUp(); !status.ok()) {
      return absl::StrCat("it does not warm up: ", status.ToString());
    }
    for (size_t i = requests_.size(); i-- > 0;) {
      Note(i, "in reverse", CompareBytes(executor_.Run(**warmed, requests_[i]), fresh_[i]));
      Note(i, "again", CompareBytes(executor_.Run(**fused, requests_[i]), fresh_[i]));
    }
    CheckBatch(**fused, "in a batch");
    CheckBatch(**Program::Create(graph_), "in a new program's first batch");
    return fault_;
  }

 private:
  void CheckBatch(const Program& program, std::string_view how) {
    std::vector<Call> calls;
    for (const Request& request : requests_) calls.push_back({request});
    executor_.Run(program, calls);
    for (size_t i = 0; i < calls.size(); ++i) {
      std::vector<Tensor> outputs;
      for (const std::string& bytes : calls[i].outputs) {
        outputs.push_back(Tensor::View((*calls[i].infos)[outputs.size()], bytes.data()));
      }
      Note(i, how,
           CompareBytes(calls[i].status.ok() ? Answer(outputs) : calls[i].status, fresh_[i]));
    }
  }

  void Note(size_t request, std::string_view how, const std::string& fault) {
    if (fault.empty() || !fault_.empty()) return;
    fault_ = absl::StrCat("request ", request, ", ", how, ": ", fault);
  }

  const Model& model_;
  const std::vector<Request>& requests_;
  const Graph& graph_;
  Executor executor_;
  // What a new program answers to each request.
  std::vector<Answer> fresh_;
  // The first one.
  std::string fault_;
};

}  // namespace

absl::Status CheckModel(const ModelCase& generated, Coverage& coverage) {
  const absl::StatusOr<Graph> graph = ImportOnnxBytes(Serialize(generated.model));
  std::string fault = graph.ok() ? Checker(generated, *graph).Run(coverage)
                                 : absl::StrCat("it is not imported: ", graph.status().ToString());
  if (fault.empty()) return absl::OkStatus();
  absl::StrAppend(&fault, "\n", Describe(generated.model));
  for (size_t i = 0; i < generated.requests.size(); ++i) {
    absl::StrAppend(&fault, "\nrequest ", i, " ", Describe(generated.requests[i]));
  }
  return absl::InternalError(fault);
}

}  // namespace octavo::testing
