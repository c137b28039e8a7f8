#include "server/operators/operator_api.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "kernels/errors.h"
#include "server/operators/lower_program.h"
#include "server/operators/message_digest.h"
#include "server/operators/operator_tensor.h"

namespace octavo {
namespace {

// Until they are made, packed weights are taken to be twice the size of the constants.
constexpr size_t kBytesPerConstantByte = 3;
// An allowance for an operation's nodes and plans.
constexpr size_t kBytesPerOperation = 256 << 10;
constexpr size_t kMaxLoggedHandleBytes = 128;
constexpr size_t kMaxWarmUpBytes = 64 << 20;

std::string_view LabelOf(const v1::Program& program) {
  return program.operations_size() == 1 ? OperatorName(program.operations(0)) : "Program";
}

absl::StatusOr<CachedProgram> MakeEntry(Graph graph, ProgramOptions options, std::string_view label,
                                        size_t operations, size_t message_bytes) {
  options.max_plan_bytes = std::min(options.max_plan_bytes, kBytesPerOperation * operations);
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Program> program,
                        Program::Create(std::move(graph), options));
  const size_t constant_bytes = std::max(program->constant_bytes(), message_bytes);
  return CachedProgram{std::move(program), label,
                       kBytesPerConstantByte * constant_bytes + kBytesPerOperation * operations};
}

absl::Status BindInputs(const v1::RunRequest& request, const TensorLimits& limits,
                        std::shared_ptr<const Program> program, Job& job) {
  const std::vector<Port>& ports = program->inputs();
  absl::flat_hash_set<std::string_view> names;
  for (const Port& port : ports) names.insert(port.name);
  for (const auto& [name, tensor] : request.inputs()) {
    if (!names.contains(name)) return Invalid("input '", name, "' is not an input of the program");
  }
  for (const Port& port : ports) {
    const auto found = request.inputs().find(port.name);
    if (found == request.inputs().end()) return Invalid("input '", port.name, "' is required");
    absl::StatusOr<Tensor> tensor = ViewTensor(found->second, limits);
    if (!tensor.ok()) return WithContext(tensor.status(), absl::StrCat("input '", port.name, "'"));
    job.inputs.push_back(*std::move(tensor));
  }
  job.program = std::move(program);
  return absl::OkStatus();
}

// Finds wrong shapes, and packs the weights, before the first run. A few bytes of request can
// declare huge inputs, and those wait for a caller who really sends them.
absl::Status WarmUpIfShapesAreFixed(const Program& program) {
  size_t bytes = 0;
  for (const Port& port : program.inputs()) {
    if (std::ranges::count(*port.shape, -1) > 0) return absl::OkStatus();
    bytes += TensorInfo{port.type, *port.shape}.bytes();
  }
  return bytes <= kMaxWarmUpBytes ? program.WarmUp() : absl::OkStatus();
}

}  // namespace

OperatorApi::OperatorApi(WorkerPool& pool, Observers& observers, const OperatorLimits& limits,
                         const ProgramOptions& options)
    : pool_(pool),
      observers_(observers),
      limits_(limits),
      options_(options),
      prepared_(limits.program_cache_bytes),
      inline_(limits.program_cache_bytes / 4) {}

void OperatorApi::Run(std::unique_ptr<Job> job, const v1::RunRequest& request,
                      v1::RunResponse& response, Done done) {
  job->done = [&response, done = std::move(done)](absl::StatusOr<JobResult> result) mutable {
    for (size_t i = 0; result.ok() && i < result->outputs.size(); ++i) {
      EncodeTensor(result->infos[i], std::move(result->outputs[i]), *response.add_outputs());
    }
    done(result.status());
  };
  if (request.has_operation() || request.has_program()) {
    job->observer = observers_.ForOperator(
        request.has_program() ? LabelOf(request.program()) : OperatorName(request.operation()));
    job->other_bytes = request.ByteSizeLong();
    job->prepare = [this, &request](Job& self) -> absl::Status {
      const WeightsScope weights;
      ABSL_RETURN_IF_ERROR(request.has_program() ? BindProgram(request, self)
                                                 : BindOperation(request, self));
      // The inputs, which now count by themselves, are part of the request.
      for (const Tensor& input : self.inputs) self.other_bytes -= input.bytes();
      return absl::OkStatus();
    };
  } else if (absl::Status status = BindHandle(request, *job); !status.ok()) {
    return WorkerPool::Refuse(std::move(job), std::move(status));
  }
  pool_.Submit(std::move(job));
}

void OperatorApi::Prepare(std::unique_ptr<Job> job, const v1::PrepareRequest& request,
                          v1::PrepareResponse& response, Done done) {
  job->observer = observers_.ForOperator("Prepare");
  job->other_bytes = request.ByteSizeLong();
  job->prepare = [this, &request, &response](Job& /*self*/) -> absl::Status {
    const WeightsScope weights;
    ABSL_ASSIGN_OR_RETURN(*response.mutable_handle(), Keep(request.program()));
    return absl::OkStatus();
  };
  job->done = [done = std::move(done)](const absl::StatusOr<JobResult>& result) mutable {
    done(result.status());
  };
  pool_.Submit(std::move(job));
}

absl::Status OperatorApi::BindHandle(const v1::RunRequest& request, Job& job) {
  std::optional<CachedProgram> entry = prepared_.Find(request.handle());
  job.observer = observers_.ForOperator(entry ? entry->label : "");
  if (!request.has_handle()) return Invalid("one of operation, program and handle is required");
  if (!entry) {
    job.unknown_target = request.handle().substr(0, kMaxLoggedHandleBytes);
    return absl::NotFoundError(
        absl::StrCat("handle '", request.handle(), "' is not prepared; prepare the program again"));
  }
  return BindInputs(request, limits_.tensor, std::move(entry->program), job);
}

absl::Status OperatorApi::BindOperation(const v1::RunRequest& request, Job& job) {
  const v1::Operation& operation = request.operation();
  ABSL_ASSIGN_OR_RETURN(Activations activations, FindActivations(operation, limits_.tensor));
  if (!request.inputs().empty()) {
    return Invalid("inputs is set, but a single operation carries its own tensors");
  }
  ABSL_ASSIGN_OR_RETURN(std::string digest, DigestMessage(operation, activations.messages));
  std::optional<CachedProgram> entry = inline_.Find(digest);
  if (!entry) {
    size_t bytes = operation.ByteSizeLong();
    for (const Tensor& tensor : activations.tensors) bytes -= tensor.bytes();
    ABSL_ASSIGN_OR_RETURN(Graph graph, LowerOperation(operation, activations));
    ABSL_ASSIGN_OR_RETURN(entry,
                          MakeEntry(std::move(graph), options_, OperatorName(operation), 1, bytes));
    entry = inline_.Insert(std::move(digest), *std::move(entry));
  }
  job.program = std::move(entry->program);
  job.inputs = std::move(activations.tensors);
  return absl::OkStatus();
}

absl::Status OperatorApi::BindProgram(const v1::RunRequest& request, Job& job) {
  ABSL_ASSIGN_OR_RETURN(std::string digest, DigestMessage(request.program()));
  std::optional<CachedProgram> entry = prepared_.Find(digest);
  if (!entry) {
    ABSL_ASSIGN_OR_RETURN(entry, Load(request.program()));
    entry = prepared_.Insert(std::move(digest), *std::move(entry));
  }
  return BindInputs(request, limits_.tensor, std::move(entry->program), job);
}

absl::StatusOr<std::string> OperatorApi::Keep(const v1::Program& program) {
  ABSL_ASSIGN_OR_RETURN(std::string digest, DigestMessage(program));
  if (prepared_.Find(digest)) return digest;
  ABSL_ASSIGN_OR_RETURN(CachedProgram entry, Load(program));
  const auto check_size = [&] {
    if (MeasuredBytes(entry) <= prepared_.capacity()) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("the program would take ", MeasuredBytes(entry),
                     " bytes; the limit for all prepared programs is ", prepared_.capacity()));
  };
  ABSL_RETURN_IF_ERROR(check_size());
  ABSL_RETURN_IF_ERROR(WarmUpIfShapesAreFixed(*entry.program));
  ABSL_RETURN_IF_ERROR(check_size());
  prepared_.Insert(digest, std::move(entry));
  return digest;
}

absl::StatusOr<CachedProgram> OperatorApi::Load(const v1::Program& program) const {
  ABSL_ASSIGN_OR_RETURN(Graph graph, LowerProgram(program, limits_.max_program_operations));
  return MakeEntry(std::move(graph), options_, LabelOf(program), program.operations_size(),
                   program.ByteSizeLong());
}

}  // namespace octavo
