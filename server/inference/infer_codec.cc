#include "server/inference/infer_codec.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "kernels/errors.h"
#include "server/inference/datatype.h"

namespace octavo {
namespace {

using Contents = inference::InferTensorContents;
using Input = inference::ModelInferRequest::InferInputTensor;

// A longer timeout is as good as none, and would overflow the clock.
constexpr uint64_t kLongestTimeoutMicroseconds = uint64_t{1} << 45;

class PortFinder {
 public:
  PortFinder(std::span<const ServedTensor> ports, std::string_view kind)
      : ports_(ports), kind_(kind) {}

  // Most requests name the ports in their order, and need no index.
  absl::StatusOr<size_t> Find(std::string_view name, size_t likely) {
    if (likely < ports_.size() && ports_[likely].port.name == name) return likely;
    for (; indexed_ < ports_.size(); ++indexed_)
      index_.emplace(ports_[indexed_].port.name, indexed_);
    if (const auto found = index_.find(name); found != index_.end()) return found->second;
    const auto append_name = [](std::string* out, const ServedTensor& each) {
      absl::StrAppend(out, "'", each.port.name, "'");
    };
    return Invalid("the model has no ", kind_, " '", name, "'; it has ",
                   ports_.empty() ? "none" : absl::StrJoin(ports_, ", ", append_name));
  }

 private:
  std::span<const ServedTensor> ports_;
  std::string_view kind_;
  absl::flat_hash_map<std::string_view, size_t> index_;
  size_t indexed_ = 0;
};

int64_t CountElements(const Contents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

template <typename T, typename Wire>
absl::StatusOr<Tensor> CopyField(const Contents& contents, std::string_view field,
                                 const google::protobuf::RepeatedField<Wire>& values, Shape shape) {
  const std::string_view datatype = DatatypeName(TypeOf<T>());
  if (CountElements(contents) != values.size()) {
    return Invalid("the elements of datatype ", datatype, " belong in ", field);
  }
  if (values.size() != ElementCount(shape)) {
    return Invalid("shape ", FormatShape(shape), " needs ", ElementCount(shape), " elements, but ",
                   field, " has ", values.size());
  }
  if constexpr (!std::is_same_v<T, Wire>) {
    const auto misfit = std::ranges::find_if_not(values, std::in_range<T, Wire>);
    if (misfit != values.end()) {
      return Invalid("element ", misfit - values.begin(), " is ", *misfit, ", which does not fit ",
                     datatype);
    }
  }
  Tensor tensor = Tensor::Allocate({TypeOf<T>(), std::move(shape)});
  std::copy(values.begin(), values.end(), tensor.mutable_data<T>());
  return tensor;
}

absl::StatusOr<Tensor> DecodeContents(const Contents& contents, const TensorInfo& info) {
  return VisitType(info.type, [&]<typename T>(T) -> absl::StatusOr<Tensor> {
    if constexpr (IsHalf(TypeOf<T>())) {
      return Invalid(DatatypeName(info.type), " elements must be sent in raw_input_contents");
    } else if constexpr (std::is_same_v<T, bool>) {
      return CopyField<T>(contents, "bool_contents", contents.bool_contents(), info.shape);
    } else if constexpr (std::is_same_v<T, float>) {
      return CopyField<T>(contents, "fp32_contents", contents.fp32_contents(), info.shape);
    } else if constexpr (std::is_same_v<T, double>) {
      return CopyField<T>(contents, "fp64_contents", contents.fp64_contents(), info.shape);
    } else if constexpr (std::is_same_v<T, int64_t>) {
      return CopyField<T>(contents, "int64_contents", contents.int64_contents(), info.shape);
    } else if constexpr (std::is_same_v<T, uint64_t>) {
      return CopyField<T>(contents, "uint64_contents", contents.uint64_contents(), info.shape);
    } else if constexpr (std::is_signed_v<T>) {
      return CopyField<T>(contents, "int_contents", contents.int_contents(), info.shape);
    } else {
      return CopyField<T>(contents, "uint_contents", contents.uint_contents(), info.shape);
    }
  });
}

absl::StatusOr<Tensor> DecodeInput(const Input& input, const std::string* raw, DataType type,
                                   const TensorLimits& limits) {
  ABSL_RETURN_IF_ERROR(RefuseExtensions(input.parameters()));
  if (input.datatype() != DatatypeName(type)) {
    return Invalid("datatype is '", input.datatype(), "' but must be ", DatatypeName(type));
  }
  ABSL_RETURN_IF_ERROR(limits.Check(input.shape()));
  TensorInfo info{type, Shape(input.shape().begin(), input.shape().end())};
  if (raw == nullptr) return DecodeContents(input.contents(), info);
  if (CountElements(input.contents()) != 0) {
    return Invalid("contents must be empty when the request has raw_input_contents");
  }
  if (raw->size() != info.bytes()) {
    return Invalid(input.datatype(), FormatShape(info.shape), " needs ", info.bytes(),
                   " bytes, but raw_input_contents has ", raw->size());
  }
  return Tensor::View(std::move(info), raw->data());
}

}  // namespace

absl::StatusOr<uint64_t> ReadCount(const InferParameters& parameters, std::string_view name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param() && value.int64_param() >= 0) return value.int64_param();
  return Invalid("parameter '", name, "' must be an integer that is not negative");
}

absl::Status RefuseExtensions(const InferParameters& parameters) {
  if (!parameters.contains("shared_memory_region")) return absl::OkStatus();
  return Unsupported("parameter 'shared_memory_region' is not supported");
}

absl::Status CheckRawCount(const inference::ModelInferRequest& request) {
  const int count = request.raw_input_contents_size();
  if (count == 0 || count == request.inputs_size()) return absl::OkStatus();
  return Invalid("raw_input_contents has ", count, " entries for ", request.inputs_size(),
                 " inputs");
}

absl::StatusOr<std::vector<Tensor>> DecodeInputs(const inference::ModelInferRequest& request,
                                                 std::span<const ServedTensor> ports,
                                                 const TensorLimits& limits) {
  const bool raw = !request.raw_input_contents().empty();
  ABSL_RETURN_IF_ERROR(CheckRawCount(request));
  std::vector<Tensor> tensors(ports.size());
  std::vector<bool> given(ports.size());
  PortFinder finder(ports, "input");
  for (int i = 0; i < request.inputs_size(); ++i) {
    const Input& input = request.inputs(i);
    ABSL_ASSIGN_OR_RETURN(const size_t port, finder.Find(input.name(), i));
    if (given[port]) return Invalid("input '", input.name(), "' is given twice");
    given[port] = true;
    absl::StatusOr<Tensor> tensor = DecodeInput(
        input, raw ? &request.raw_input_contents(i) : nullptr, ports[port].port.type, limits);
    if (!tensor.ok()) {
      return WithContext(tensor.status(), absl::StrCat("input '", input.name(), "'"));
    }
    ABSL_ASSIGN_OR_RETURN(tensors[ports[port].index], ports[port].ToModel(*std::move(tensor)));
  }
  for (size_t port = 0; port < ports.size(); ++port) {
    if (given[port]) continue;
    const ServedTensor& input = ports[port];
    if (!input.default_value) return Invalid("input '", input.port.name, "' is missing");
    tensors[input.index] = *input.default_value;
  }
  return tensors;
}

absl::StatusOr<std::vector<size_t>> SelectOutputs(const inference::ModelInferRequest& request,
                                                  std::span<const ServedTensor> ports) {
  std::vector<size_t> selected;
  for (size_t port = 0; request.outputs().empty() && port < ports.size(); ++port) {
    if (ports[port].listed) selected.push_back(port);
  }
  PortFinder finder(ports, "output");
  std::vector<bool> asked(request.outputs().empty() ? 0 : ports.size());
  for (const auto& output : request.outputs()) {
    ABSL_ASSIGN_OR_RETURN(const size_t port, finder.Find(output.name(), selected.size()));
    if (asked[port]) return Invalid("output '", output.name(), "' is asked for twice");
    asked[port] = true;
    if (const absl::Status status = RefuseExtensions(output.parameters()); !status.ok()) {
      return WithContext(status, absl::StrCat("output '", output.name(), "'"));
    }
    selected.push_back(port);
  }
  return selected;
}

absl::Status DecodeParameters(const inference::ModelInferRequest& request, Job& job) {
  ABSL_ASSIGN_OR_RETURN(const uint64_t priority, ReadCount(request.parameters(), "priority"));
  if (priority != 0) job.priority = priority;
  ABSL_ASSIGN_OR_RETURN(const uint64_t timeout, ReadCount(request.parameters(), "timeout"));
  if (timeout != 0 && timeout < kLongestTimeoutMicroseconds) {
    const std::chrono::microseconds wait(timeout);
    job.deadline = std::min(job.deadline, job.arrival + wait);
  }
  return absl::OkStatus();
}

absl::Status ExplainTimeout(const Job& job, const absl::Status& status) {
  const bool expired_waiting =
      absl::IsDeadlineExceeded(status) && job.times.compute == Clock::duration::zero();
  if (!expired_waiting || job.deadline >= job.caller_deadline) return status;
  return absl::DeadlineExceededError(
      absl::StrCat("the request's parameter 'timeout', of ",
                   (job.deadline - job.arrival) / std::chrono::microseconds(1),
                   " microseconds, passed in the queue"));
}

absl::Status EncodeOutputs(JobResult result, std::span<const ServedTensor> ports,
                           std::span<const size_t> selected,
                           inference::ModelInferResponse& response) {
  for (const size_t port : selected) {
    const ServedTensor& served = ports[port];
    const TensorInfo& info = result.infos[served.index];
    const absl::StatusOr<Shape> shape = served.ToClient(info.shape);
    if (!shape.ok()) {
      response.clear_outputs();
      response.clear_raw_output_contents();
      return shape.status();
    }
    auto& output = *response.add_outputs();
    output.set_name(served.port.name);
    output.set_datatype(DatatypeName(info.type));
    output.mutable_shape()->Assign(shape->begin(), shape->end());
    response.add_raw_output_contents(std::move(result.outputs[served.index]));
  }
  return absl::OkStatus();
}

}  // namespace octavo
