#include "server/tools/json_tensors.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "kernels/errors.h"
#include "server/inference/datatype.h"
#include "server/inference/json_elements.h"

namespace octavo {
namespace {

// Not the ordered kind, which copies its members as it grows and so recurses on deep input.
using JsonValue = nlohmann::json;

// Room for the highest rank inside a request. It bounds the recursion of dump().
constexpr int kMaxDepth = 64;

std::string Quote(const JsonValue& value) {
  constexpr size_t kMaxLength = 40;
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return value.dump(-1, ' ', /*ensure_ascii=*/true).substr(0, kMaxLength);
}

// Null if absent.
const JsonValue* Member(const JsonValue& object, const std::string& key) {
  return object.contains(key) ? &object[key] : nullptr;
}

absl::StatusOr<Tensor> ReadElements(const JsonValue& data, DataType type,
                                    const std::optional<Shape>& stated = std::nullopt) {
  ABSL_ASSIGN_OR_RETURN(const JsonElements elements,
                        ReadJsonElements(data.dump(), {type, TypeName(type), stated}));
  return Tensor::Copy({type, elements.shape}, elements.bytes.data());
}

absl::StatusOr<Tensor> ReadBase64(const JsonValue& text, const TensorInfo& info) {
  std::string bytes;
  if (!text.is_string() || !absl::Base64Unescape(text.get_ref<const std::string&>(), &bytes)) {
    return Invalid("its raw contents are not base64");
  }
  if (bytes.size() != info.bytes()) {
    return Invalid(FormatInfo(info), " takes ", info.bytes(), " bytes, not ", bytes.size());
  }
  return Tensor::Copy(info, bytes.data());
}

// One entry of a request's list, with its raw contents if the request has any.
absl::StatusOr<Tensor> ReadEntry(const JsonValue& entry, const JsonValue* raw, DataType type) {
  if (const JsonValue* name = Member(entry, "datatype"); name && *name != DatatypeName(type)) {
    return Invalid("datatype is ", Quote(*name), " but must be ", DatatypeName(type));
  }
  std::optional<Shape> shape;
  if (const JsonValue* sizes = Member(entry, "shape")) {
    const absl::StatusOr<Tensor> read = ReadElements(*sizes, DataType::kInt64);
    if (!read.ok() || read->info().rank() != 1) return Invalid("shape must be a list of sizes");
    shape = read->ToInts();
    ABSL_RETURN_IF_ERROR(CheckShape(*shape));
  }
  if (const JsonValue* data = Member(entry, "data")) return ReadElements(*data, type, shape);
  // Protobuf leaves out an empty list, be it a scalar's shape or an empty tensor's elements.
  shape = shape.value_or(Shape{});
  if (raw != nullptr) return ReadBase64(*raw, {type, *shape});
  const JsonValue* contents = Member(entry, "contents");
  if (contents && contents->is_object() && contents->size() == 1) {
    return ReadElements(contents->front(), type, shape);
  }
  if (ElementCount(*shape) == 0) return Tensor::Allocate({type, *shape});
  return Invalid("needs `data`, or `contents` with one list");
}

class Reader {
 public:
  Reader(std::span<const Port> ports, std::string_view role) : ports_(ports), role_(role) {}

  absl::StatusOr<std::vector<PortTensor>> Read(const JsonValue& file, std::optional<size_t> port) {
    const JsonValue* list = Member(file, role_ + "s");
    if (list && list->is_array() && !list->empty() && list->front().is_object()) {
      ABSL_RETURN_IF_ERROR(ReadRequest(file, *list));
    } else if (file.is_object()) {
      for (const auto& [name, data] : file.items()) {
        ABSL_ASSIGN_OR_RETURN(const size_t index, Find(name));
        ABSL_RETURN_IF_ERROR(Add(index, ReadElements(data, ports_[index].type)));
      }
    } else if (port) {
      ABSL_RETURN_IF_ERROR(Add(*port, ReadElements(file, ports_[*port].type)));
    } else {
      return Invalid("names no ", role_, ", so write NAME= before it; the model has ", Names());
    }
    return std::move(tensors_);
  }

 private:
  absl::Status ReadRequest(const JsonValue& request, const JsonValue& list) {
    const JsonValue* raw = Member(request, "raw_" + role_ + "_contents");
    if (!raw) raw = Member(request, role_ == "input" ? "rawInputContents" : "rawOutputContents");
    if (raw && raw->empty()) raw = nullptr;
    if (raw && (!raw->is_array() || raw->size() != list.size())) {
      return Invalid("the raw contents must be a list with an entry for each ", role_);
    }
    for (size_t i = 0; i < list.size(); ++i) {
      const JsonValue* name = Member(list[i], "name");
      if (!name || !name->is_string()) return Invalid(role_, " ", i, " has no name");
      ABSL_ASSIGN_OR_RETURN(const size_t index, Find(name->get<std::string>()));
      ABSL_RETURN_IF_ERROR(
          Add(index, ReadEntry(list[i], raw ? &(*raw)[i] : nullptr, ports_[index].type)));
    }
    return absl::OkStatus();
  }

  std::string Names() const {
    return absl::StrJoin(ports_, ", ", [](auto* text, const Port& port) { *text += port.name; });
  }

  absl::StatusOr<size_t> Find(const std::string& name) const {
    const auto found = std::ranges::find(ports_, name, &Port::name);
    if (found != ports_.end()) return found - ports_.begin();
    return Invalid("the model has no ", role_, " ", Quote(name), "; it has ", Names());
  }

  absl::Status Add(size_t port, const absl::StatusOr<Tensor>& tensor) {
    if (tensor.ok()) tensors_.push_back({port, *tensor});
    return WithContext(tensor.status(), absl::StrCat(role_, " '", ports_[port].name, "'"));
  }

  const std::span<const Port> ports_;
  const std::string role_;
  std::vector<PortTensor> tensors_;
};

absl::StatusOr<JsonValue> Parse(const std::filesystem::path& path) try {
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot be read");
  // The first byte of UTF-16's byte order mark.
  if (file.peek() >= 0xFE) return Invalid("is not UTF-8 text");
  // The library would silently keep the last of two equal keys.
  std::set<std::string> keys;
  absl::Status fault;
  JsonValue value =
      JsonValue::parse(file, [&](int depth, JsonValue::parse_event_t event, const JsonValue& key) {
        if (event == JsonValue::parse_event_t::key && depth == 1 && !keys.insert(key).second) {
          fault = Invalid(Quote(key), " is given twice");
        } else if (depth > kMaxDepth && fault.ok()) {
          fault = Invalid("nests past the highest rank, ", kMaxRank);
        }
        return true;
      });
  ABSL_RETURN_IF_ERROR(fault);
  return value;
} catch (const JsonValue::exception& error) {
  constexpr size_t kMaxLength = 200;
  // Skips the library's own prefix, such as "[json.exception.parse_error.101] ".
  const std::string_view message = error.what();
  return Invalid("is not JSON: ", message.substr(message.find(' ') + 1, kMaxLength));
} catch (const std::ios::failure& error) {
  return Invalid("cannot be read: ", error.code().message());
}

}  // namespace

absl::StatusOr<std::vector<PortTensor>> ReadJsonTensors(const std::filesystem::path& path,
                                                        std::span<const Port> ports,
                                                        std::optional<size_t> port,
                                                        std::string_view role) {
  const absl::StatusOr<JsonValue> file = Parse(path);
  auto tensors = file.ok() ? Reader(ports, role).Read(*file, port) : file.status();
  if (!tensors.ok()) return WithContext(tensors.status(), path.string());
  return tensors;
}

}  // namespace octavo
