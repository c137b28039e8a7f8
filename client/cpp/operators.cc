// The calls that run operators and programs.
#include <algorithm>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/connection.h"
#include "octavo/client.h"

namespace octavo::client {
namespace {

using Outputs = std::vector<Tensor>;
using TypePair = std::pair<DataType, v1::DataType>;

constexpr TypePair kOperatorTypes[] = {
    {DataType::kFloat32, v1::DATA_TYPE_FLOAT32}, {DataType::kInt8, v1::DATA_TYPE_INT8},
    {DataType::kUint8, v1::DATA_TYPE_UINT8},     {DataType::kInt16, v1::DATA_TYPE_INT16},
    {DataType::kUint16, v1::DATA_TYPE_UINT16},   {DataType::kInt32, v1::DATA_TYPE_INT32}};

// A type that operators lack is left unspecified, and the server's refusal names the operand.
void Write(Tensor tensor, v1::Tensor& message) {
  const TypePair* types = std::ranges::find(kOperatorTypes, tensor.type, &TypePair::first);
  if (types != std::end(kOperatorTypes)) message.set_type(types->second);
  message.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
  message.set_data(std::move(tensor.data));
}

v1::RunRequest RequestWith(Tensors inputs) {
  v1::RunRequest request;
  for (auto& [name, tensor] : inputs) Write(std::move(tensor), (*request.mutable_inputs())[name]);
  return request;
}

absl::StatusOr<Outputs> ReadOutputs(absl::StatusOr<v1::RunResponse> reply) {
  ABSL_RETURN_IF_ERROR(reply.status());
  Outputs outputs;
  for (v1::Tensor& output : *reply->mutable_outputs()) {
    const TypePair* types = std::ranges::find(kOperatorTypes, output.type(), &TypePair::second);
    if (types == std::end(kOperatorTypes))
      return absl::InternalError("an output has no known type");
    outputs.push_back({types->first,
                       {output.shape().begin(), output.shape().end()},
                       std::move(*output.mutable_data())});
  }
  return outputs;
}

void StartRun(const Connection& connection, const v1::RunRequest& request, absl::Time deadline,
              Callback<Outputs> done) {
  connection.Start<v1::RunResponse>(
      "/octavo.v1.OperatorService/Run", request, deadline,
      [done = std::move(done)](auto reply) mutable { done(ReadOutputs(std::move(reply))); });
}

// Decides which calls carry the whole program, which a server then keeps. With several replicas the
// repeat of a miss goes to the next in turn, and not to the one that lacks the program. So while
// misses recur, ever more of the calls after each one carry it too.
class Resends {
 public:
  bool Take() {
    const absl::MutexLock lock(mutex_);
    if (left_ == 0) return false;
    --left_;
    return true;
  }

  void NoteMiss() {
    constexpr int kMaxResends = 63;
    constexpr absl::Duration kMissesRecurWithin = absl::Minutes(1);
    const absl::Time now = absl::Now();
    const absl::MutexLock lock(mutex_);
    left_ = now - std::exchange(last_miss_, now) < kMissesRecurWithin ? after_next_miss_ : 0;
    after_next_miss_ = std::min(2 * left_ + 1, kMaxResends);
  }

 private:
  absl::Mutex mutex_;
  int left_ ABSL_GUARDED_BY(mutex_) = 0;
  int after_next_miss_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time last_miss_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace

v1::Operand Constant(Tensor tensor) {
  v1::Operand operand;
  Write(std::move(tensor), *operand.mutable_tensor());
  return operand;
}

v1::Operand Named(std::string_view name) {
  v1::Operand operand;
  operand.set_name(name);
  return operand;
}

absl::StatusOr<Outputs> Client::Run(v1::Operation operation, const CallOptions& options) const {
  return Await<Outputs>(
      [&](Callback<Outputs> done) { Run(std::move(operation), options, std::move(done)); });
}

void Client::Run(v1::Operation operation, const CallOptions& options,
                 Callback<Outputs> done) const {
  v1::RunRequest request;
  *request.mutable_operation() = std::move(operation);
  StartRun(*connection_, request, connection_->Deadline(options.timeout), std::move(done));
}

absl::StatusOr<Outputs> Client::Run(v1::Program program, Tensors inputs,
                                    const CallOptions& options) const {
  return Await<Outputs>([&](Callback<Outputs> done) {
    Run(std::move(program), std::move(inputs), options, std::move(done));
  });
}

void Client::Run(v1::Program program, Tensors inputs, const CallOptions& options,
                 Callback<Outputs> done) const {
  v1::RunRequest request = RequestWith(std::move(inputs));
  *request.mutable_program() = std::move(program);
  StartRun(*connection_, request, connection_->Deadline(options.timeout), std::move(done));
}

struct PreparedProgram::State {
  std::shared_ptr<Connection> connection;
  v1::Program program;
  std::string handle;
  Resends resends;

  void RunWhole(v1::RunRequest& request, absl::Time deadline, Callback<Outputs> done) const {
    *request.mutable_program() = program;
    StartRun(*connection, request, deadline, std::move(done));
  }
};

absl::StatusOr<PreparedProgram> Client::Prepare(v1::Program program,
                                                const CallOptions& options) const {
  v1::PrepareRequest request;
  *request.mutable_program() = std::move(program);
  const auto start = [&](Callback<v1::PrepareResponse> done) {
    connection_->Start("/octavo.v1.OperatorService/Prepare", request,
                       connection_->Deadline(options.timeout), std::move(done));
  };
  ABSL_ASSIGN_OR_RETURN(const auto reply, Await<v1::PrepareResponse>(start));
  auto state = std::make_shared<PreparedProgram::State>();
  state->connection = connection_;
  state->program = std::move(*request.mutable_program());
  state->handle = reply.handle();
  return PreparedProgram(std::move(state));
}

const std::string& PreparedProgram::handle() const { return state_->handle; }

absl::StatusOr<Outputs> PreparedProgram::Run(Tensors inputs, const CallOptions& options) const {
  return Await<Outputs>(
      [&](Callback<Outputs> done) { Run(std::move(inputs), options, std::move(done)); });
}

void PreparedProgram::Run(Tensors inputs, const CallOptions& options,
                          Callback<Outputs> done) const {
  const absl::Time deadline = state_->connection->Deadline(options.timeout);
  const auto request = std::make_shared<v1::RunRequest>(RequestWith(std::move(inputs)));
  if (state_->resends.Take()) return state_->RunWhole(*request, deadline, std::move(done));
  request->set_handle(state_->handle);
  StartRun(*state_->connection, *request, deadline,
           [state = state_, request, deadline, done = std::move(done)](auto outputs) mutable {
             if (!absl::IsNotFound(outputs.status())) return done(std::move(outputs));
             state->resends.NoteMiss();
             state->RunWhole(*request, deadline, std::move(done));
           });
}

}  // namespace octavo::client
