#include "server/core/signature.h"

#include <algorithm>
#include <utility>

#include "kernels/errors.h"

namespace octavo {
namespace {

constexpr int64_t kAnySize = -1;

bool MatchesPattern(const Shape& shape, const Shape& pattern) {
  return std::ranges::equal(shape, pattern, [](int64_t size, int64_t wanted) {
    return wanted == kAnySize || size == wanted;
  });
}

// Fills the open sizes of `to` with those that `shape` has where `from` is open.
Shape CarryOpenSizes(const Shape& shape, const Shape& from, Shape to) {
  auto open = from.begin();
  for (int64_t& size : to) {
    if (size != kAnySize) continue;
    open = std::find(open, from.end(), kAnySize);
    size = shape[open++ - from.begin()];
  }
  return to;
}

absl::StatusOr<int64_t> CountFixedElements(std::string_view field, Shape pattern) {
  const std::string subject = absl::StrCat(field, " ", FormatShape(pattern));
  std::ranges::replace(pattern, kAnySize, 1);
  if (std::ranges::any_of(pattern, [](int64_t size) { return size < 1; })) {
    return Invalid(subject, " may hold only -1 and positive sizes");
  }
  ABSL_RETURN_IF_ERROR(WithContext(CheckShape(pattern), subject));
  return ElementCount(pattern);
}

absl::Status CheckSizes(const Shape& dims, const std::optional<Shape>& reshape) {
  ABSL_ASSIGN_OR_RETURN(const int64_t elements, CountFixedElements("dims", dims));
  if (!reshape) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const int64_t reshaped, CountFixedElements("reshape", *reshape));
  if (elements == reshaped &&
      std::ranges::count(dims, kAnySize) == std::ranges::count(*reshape, kAnySize)) {
    return absl::OkStatus();
  }
  return Invalid("dims ", FormatShape(dims), " and reshape ", FormatShape(*reshape),
                 " must have as many elements, and as many sizes of -1");
}

// The shapes that both allow, if there are any.
std::optional<Shape> IntersectPatterns(Shape a, const Shape& b) {
  if (a.size() != b.size()) return std::nullopt;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == kAnySize) a[axis] = b[axis];
    if (b[axis] != kAnySize && a[axis] != b[axis]) return std::nullopt;
  }
  return a;
}

// Changes nothing if it fails.
absl::Status ApplyEntry(const TensorConfig& entry, bool batch_axis, ServedTensor& tensor) {
  Port& port = tensor.port;
  if (!entry.type.empty() && entry.type != TypeName(port.type)) {
    return Invalid("data_type is ", entry.type, ", but the model has ", port.type);
  }
  if (entry.dims.empty() && !entry.reshape) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckSizes(entry.dims, entry.reshape));
  Shape dims = entry.dims;
  Shape inner = entry.reshape.value_or(dims);
  // Triton has no empty dims, so a scalar is written as [1], with or without a reshape.
  if (port.shape == Shape() && inner == Shape(inner.size(), 1)) inner.clear();
  if (batch_axis) {
    dims.insert(dims.begin(), kAnySize);
    inner.insert(inner.begin(), kAnySize);
  }
  if (std::max(dims.size(), inner.size()) > kMaxRank) {
    return Invalid("with the batch axis, its rank is above the limit of ", kMaxRank);
  }
  const std::optional<Shape> both = IntersectPatterns(inner, port.shape.value_or(inner));
  if (!both) {
    return Invalid(entry.reshape ? "reshape" : "dims",
                   batch_axis ? " and max_batch_size give " : " gives ", FormatShape(inner),
                   ", but the model has ", FormatShape(*port.shape));
  }
  port.shape = CarryOpenSizes(*both, inner, dims);
  if (port.shape != both) tensor.reshape = both;
  tensor.format = entry.format;
  return absl::OkStatus();
}

// Gives the ports that `entries` name, and then the others.
absl::StatusOr<std::vector<ServedTensor>> ApplyList(std::string_view role,
                                                    std::span<const Port> ports,
                                                    std::span<const TensorConfig> entries,
                                                    bool batch_axis,
                                                    std::vector<std::string>& warnings) {
  std::vector<ServedTensor> tensors;
  std::vector<bool> named(ports.size());
  // A list that names what the model lacks was written for another model, and so hides nothing.
  bool lists_all = entries.empty() || role == "input";
  for (const TensorConfig& entry : entries) {
    const size_t index = std::ranges::find(ports, entry.name, &Port::name) - ports.begin();
    absl::Status status;
    if (index == ports.size()) {
      lists_all = true;
      status = Invalid("the model has no ", role, " of that name");
    } else if (named[index]) {
      status = Invalid("it is listed twice");
    } else {
      named[index] = true;
      status = ApplyEntry(entry, batch_axis, tensors.emplace_back(ports[index], index));
    }
    status = WithContext(status, absl::StrCat("config.pbtxt: ", role, " '", entry.name, "'"));
    if (status.ok()) continue;
    if (entry.reshape) return status;
    warnings.emplace_back(status.message());
  }
  for (size_t index = 0; index < ports.size(); ++index) {
    if (!named[index]) tensors.emplace_back(ports[index], index).listed = lists_all;
  }
  return tensors;
}

}  // namespace

absl::StatusOr<Tensor> ServedTensor::ToModel(Tensor input) const {
  if (!port.shape) return input;
  const Shape& shape = input.shape();
  if (reshape && MatchesPattern(shape, *port.shape)) {
    return input.Reshaped(CarryOpenSizes(shape, *port.shape, *reshape));
  }
  const Shape& inner = reshape ? *reshape : *port.shape;
  if (MatchesPattern(shape, inner)) return input;
  if (inner.empty() && shape == Shape{1}) return input.Reshaped({});
  return Invalid("input '", port.name, "' has shape ", FormatShape(shape), " but must be ",
                 FormatShape(*port.shape));
}

absl::StatusOr<Shape> ServedTensor::ToClient(const Shape& shape) const {
  if (!reshape) return shape;
  if (MatchesPattern(shape, *reshape)) return CarryOpenSizes(shape, *reshape, *port.shape);
  return absl::FailedPreconditionError(
      absl::StrCat("output '", port.name, "' came out as ", FormatShape(shape),
                   ", but its reshape in config.pbtxt needs ", FormatShape(*reshape)));
}

absl::StatusOr<Signature> Signature::Create(std::span<const Port> inputs,
                                            std::span<const Port> outputs, const TensorLists& lists,
                                            const std::map<std::string, Tensor>& defaults) {
  Signature result;
  ABSL_ASSIGN_OR_RETURN(
      result.inputs, ApplyList("input", inputs, lists.inputs, lists.batch_axis, result.warnings));
  ABSL_ASSIGN_OR_RETURN(result.outputs, ApplyList("output", outputs, lists.outputs,
                                                  lists.batch_axis, result.warnings));
  for (ServedTensor& input : result.inputs) {
    const Port& port = inputs[input.index];
    const auto entry = std::ranges::find(lists.inputs, port.name, &TensorConfig::name);
    if (entry == lists.inputs.end() || !entry->optional) continue;
    const std::string subject = absl::StrCat("config.pbtxt: input '", port.name, "': ");
    const auto found = defaults.find(port.name);
    if (found == defaults.end()) {
      result.warnings.push_back(subject + "it cannot be optional without an initializer");
      continue;
    }
    const Tensor& value = found->second;
    if (value.type() != port.type || (port.shape && !MatchesPattern(value.shape(), *port.shape))) {
      return Invalid(subject, "it is optional, but its initializer, ", FormatInfo(value.info()),
                     ", is not what the model declares");
    }
    input.default_value = value;
  }
  return result;
}

}  // namespace octavo
