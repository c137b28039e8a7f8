#include "server/inference/classification.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <numeric>
#include <string>
#include <utility>

#include "kernels/errors.h"
#include "server/inference/bytes_tensor.h"
#include "server/inference/infer_codec.h"

namespace octavo {
namespace {

// An entry as it grows, and then as JSON, in which a byte may become six.
constexpr size_t kReplyBytesPerClassByte = 8;

absl::StatusOr<uint64_t> ClassCount(const inference::ModelInferRequest& request, size_t output) {
  if (request.outputs().empty()) return 0;
  return ReadCount(request.outputs(static_cast<int>(output)).parameters(), "classification");
}

// Triton sorts NaN nowhere in particular. Here it comes last, and equal scores keep their order.
template <typename T>
void AppendBestClasses(std::span<const T> scores, size_t count,
                       const std::vector<std::string>& labels, std::string& raw) {
  using Printed = std::conditional_t<IsFloat(TypeOf<T>()), double, T>;
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto rank = [&](size_t index) {
    const bool is_number = !std::isnan(static_cast<double>(scores[index]));
    return std::tuple(is_number, is_number ? static_cast<Printed>(scores[index]) : 0, ~index);
  };
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](size_t a, size_t b) { return rank(a) > rank(b); });
  for (const size_t index : std::span(order).first(count)) {
    std::string entry =
        absl::StrCat(std::to_string(static_cast<Printed>(scores[index])), ":", index);
    if (index < labels.size() && !labels[index].empty())
      absl::StrAppend(&entry, ":", labels[index]);
    AppendBytesElement(entry, raw);
  }
}

absl::Status RewriteAsClasses(const ServedTensor& served, uint64_t wanted,
                              const ClassificationOptions& options,
                              inference::ModelInferResponse::InferOutputTensor& output,
                              std::string& raw) {
  const Shape shape(output.shape().begin(), output.shape().end());
  const bool has_rows = options.has_batch_axis && !shape.empty();
  const size_t classes = ElementCount(std::span(shape).subspan(has_rows ? 1 : 0));
  const size_t rows = has_rows ? shape.front() : 1;
  const size_t count = std::min<uint64_t>(wanted, classes);
  MemoryCharge order;
  ABSL_RETURN_IF_ERROR(order.GrowTo(rows == 0 ? 0 : classes * sizeof(size_t)));
  const size_t charged = options.account == nullptr ? 0 : options.account->reply.bytes();
  std::string entries;
  for (size_t row = 0; row < rows && count > 0; ++row) {
    VisitType(served.port.type, [&]<typename T>(T) {
      // CheckClassification has refused bool, whose bytes need not be 0 or 1.
      using Score = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
      const auto* scores = reinterpret_cast<const Score*>(raw.data()) + row * classes;
      AppendBestClasses<Score>({scores, classes}, count, *served.labels, entries);
    });
    if (entries.size() > options.max_bytes) {
      return absl::ResourceExhaustedError(absl::StrCat("the classes of output '", output.name(),
                                                       "' pass the limit of ", options.max_bytes,
                                                       " bytes"));
    }
    if (options.account == nullptr) continue;
    ABSL_RETURN_IF_ERROR(
        options.account->reply.GrowTo(charged + entries.size() * kReplyBytesPerClassByte));
  }
  output.set_datatype(kBytesDatatype);
  output.clear_shape();
  if (has_rows) output.add_shape(static_cast<int64_t>(rows));
  output.add_shape(static_cast<int64_t>(count));
  raw = std::move(entries);
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckClassification(const inference::ModelInferRequest& request,
                                 std::span<const ServedTensor> ports,
                                 std::span<const size_t> selected) {
  for (size_t i = 0; i < selected.size(); ++i) {
    const absl::StatusOr<uint64_t> count = ClassCount(request, i);
    if (count.ok() && *count == 0) continue;
    const ServedTensor& served = ports[selected[i]];
    absl::Status status = count.status();
    if (served.port.type == DataType::kBool) status.Update(Invalid("BOOL has no classification"));
    if (!served.labels.ok()) {
      status.Update(absl::FailedPreconditionError(served.labels.status().message()));
    }
    ABSL_RETURN_IF_ERROR(WithContext(status, absl::StrCat("output '", served.port.name, "'")));
  }
  return absl::OkStatus();
}

absl::Status ApplyClassification(const inference::ModelInferRequest& request,
                                 std::span<const ServedTensor> ports,
                                 std::span<const size_t> selected,
                                 const ClassificationOptions& options,
                                 inference::ModelInferResponse& response) try {
  for (int i = 0; i < response.outputs_size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const uint64_t count, ClassCount(request, i));
    if (count == 0) continue;
    absl::Status status =
        RewriteAsClasses(ports[selected[i]], count, options, *response.mutable_outputs(i),
                         *response.mutable_raw_output_contents(i));
    if (status.ok()) continue;
    response.clear_outputs();
    response.clear_raw_output_contents();
    return status;
  }
  return absl::OkStatus();
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

}  // namespace octavo
