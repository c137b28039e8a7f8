#include "server/tools/json_tensors.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/inference/datatype.h"
#include "server/inference/json_elements.h"
#include "server/inference/json_reader.h"

namespace octavo {
namespace {

absl::StatusOr<Tensor> ReadElements(JsonValue data, DataType type,
                                    const std::optional<Shape>& stated = std::nullopt) {
  ABSL_ASSIGN_OR_RETURN(const JsonElements elements,
                        ReadJsonElements(data, {type, TypeName(type), stated}));
  return Tensor::Copy({type, elements.shape}, elements.bytes.data());
}

absl::StatusOr<Tensor> ReadBase64(const std::string& text, const TensorInfo& info) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes)) return Invalid("its raw contents are not base64");
  if (bytes.size() != info.bytes()) {
    return Invalid(FormatInfo(info), " takes ", info.bytes(), " bytes, not ", bytes.size());
  }
  return Tensor::Copy(info, bytes.data());
}

// What an entry of a request's list says about its elements, which may come before it.
struct EntryHeader {
  std::string name;
  std::string datatype;
  std::optional<Shape> shape;
  bool has_data = false;
  bool has_contents = false;

  absl::Status Read(JsonObject& entry) {
    return VisitMembers(entry, [&](std::string_view key, JsonValue value) {
      has_data |= key == "data";
      has_contents |= key == "contents";
      if (key == "name") return ReadString(key, value, name);
      if (key == "datatype") return ReadString(key, value, datatype);
      return key == "shape" ? ReadShape(value, shape.emplace()) : absl::OkStatus();
    });
  }
};

// `raw` is the entry's raw contents, if the request has any.
absl::StatusOr<Tensor> ReadEntry(JsonObject& entry, const EntryHeader& header,
                                 const std::string* raw, DataType type) {
  if (!header.datatype.empty() && header.datatype != DatatypeName(type)) {
    return Invalid("datatype is ", QuoteJson(header.datatype), " but must be ", DatatypeName(type));
  }
  // Protobuf leaves out an empty list, be it a scalar's shape or an empty tensor's elements.
  const Shape shape = header.shape.value_or(Shape{});
  ABSL_RETURN_IF_ERROR(CheckShape(shape));
  entry.reset().value();
  if (header.has_data) return ReadElements(entry.find_field("data").value(), type, header.shape);
  if (raw != nullptr) return ReadBase64(*raw, {type, shape});
  std::vector<Tensor> lists;
  const auto read_list = [&](std::string_view, JsonValue list) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(lists.emplace_back(), ReadElements(list, type, shape));
    return absl::OkStatus();
  };
  if (header.has_contents) {
    ABSL_RETURN_IF_ERROR(ReadObject("contents", entry.find_field("contents").value(), read_list));
  }
  if (lists.size() == 1) return lists.front();
  if (ElementCount(shape) == 0) return Tensor::Allocate({type, shape});
  return Invalid("needs `data`, or `contents` with one list");
}

class Reader {
 public:
  Reader(std::span<const Port> ports, std::string_view role) : ports_(ports), role_(role) {}

  // The document is a list around the file's text, since a scalar is a value only inside one.
  absl::StatusOr<std::vector<PortTensor>> Read(simdjson::ondemand::document& document,
                                               std::optional<size_t> port) {
    ABSL_RETURN_IF_ERROR(VisitFile(document, [&](JsonValue file) { return FindForm(file); }));
    ABSL_RETURN_IF_ERROR(VisitFile(document, [&](JsonValue file) { return ReadFile(file, port); }));
    return std::move(tensors_);
  }

 private:
  static absl::Status VisitFile(simdjson::ondemand::document& document,
                                absl::FunctionRef<absl::Status(JsonValue)> visit) {
    document.rewind();
    int values = 0;
    for (auto value : document.get_array()) {
      if (++values > 1) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
      ABSL_RETURN_IF_ERROR(visit(value.value()));
    }
    if (values == 0) throw simdjson::simdjson_error(simdjson::EMPTY);
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    return absl::OkStatus();
  }

  absl::Status FindForm(JsonValue file) {
    if (JsonToken(file) != "{") return absl::OkStatus();
    const std::string camel_case = role_ == "input" ? "rawInputContents" : "rawOutputContents";
    return ReadObject("the file", file, [&](std::string_view key, JsonValue value) {
      if (key == camel_case || key == "raw_" + role_ + "_contents") {
        return ReadList(key, value, [&](JsonValue text) {
          return ReadString("an entry of the raw contents", text, raw_.emplace_back());
        });
      }
      if (key != role_ + "s" || JsonToken(value) != "[") return absl::OkStatus();
      for (auto item : value.get_array()) {
        JsonValue entry = item.value();
        if (JsonToken(entry) == "{") ++entries_;
      }
      return absl::OkStatus();
    });
  }

  absl::Status ReadFile(JsonValue file, std::optional<size_t> port) {
    if (JsonToken(file) != "{") {
      if (port) return Add(*port, ReadElements(file, ports_[*port].type));
      return Invalid("names no ", role_, ", so write NAME= before it; the model has ", Names());
    }
    if (entries_ > 0 && !raw_.empty() && raw_.size() != entries_) {
      return Invalid("the raw contents must be a list with an entry for each ", role_);
    }
    return ReadObject("the file", file, [&](std::string_view key, JsonValue value) -> absl::Status {
      if (entries_ == 0) {
        ABSL_ASSIGN_OR_RETURN(const size_t index, Find(key));
        return Add(index, ReadElements(value, ports_[index].type));
      }
      if (key != role_ + "s") return absl::OkStatus();
      return ReadList(key, value, [&](JsonValue entry) { return AddEntry(entry); });
    });
  }

  absl::Status AddEntry(JsonValue value) {
    const size_t position = tensors_.size();
    const std::string subject = absl::StrCat(role_, " ", position);
    if (JsonToken(value) != "{") return WrongKind(subject, value, "an object");
    JsonObject entry = value.get_object();
    EntryHeader header;
    ABSL_RETURN_IF_ERROR(WithContext(header.Read(entry), subject));
    if (header.name.empty()) return Invalid(subject, " has no name");
    ABSL_ASSIGN_OR_RETURN(const size_t index, Find(header.name));
    const std::string* raw = position < raw_.size() ? &raw_[position] : nullptr;
    return Add(index, ReadEntry(entry, header, raw, ports_[index].type));
  }

  std::string Names() const {
    return absl::StrJoin(ports_, ", ", [](auto* text, const Port& port) { *text += port.name; });
  }

  absl::StatusOr<size_t> Find(std::string_view name) const {
    constexpr size_t kMaxQuoted = 80;
    const auto found = std::ranges::find(ports_, name, &Port::name);
    if (found != ports_.end()) return found - ports_.begin();
    return Invalid("the model has no ", role_, " ", QuoteJson(name.substr(0, kMaxQuoted)),
                   "; it has ", Names());
  }

  absl::Status Add(size_t port, const absl::StatusOr<Tensor>& tensor) {
    if (tensor.ok()) tensors_.push_back({port, *tensor});
    return WithContext(tensor.status(), absl::StrCat(role_, " '", ports_[port].name, "'"));
  }

  const std::span<const Port> ports_;
  const std::string role_;
  // Both are empty unless the file is a request.
  size_t entries_ = 0;
  std::vector<std::string> raw_;
  std::vector<PortTensor> tensors_;
};

absl::StatusOr<std::string> ReadJsonText(const std::filesystem::path& path) try {
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot be read");
  const std::string text(std::istreambuf_iterator<char>(file), {});
  if (!simdjson::validate_utf8(text)) return Invalid("is not UTF-8 text");
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
} catch (const std::ios::failure& error) {
  return Invalid("cannot be read: ", error.code().message());
}

absl::StatusOr<std::vector<PortTensor>> ReadWith(Reader reader, const std::filesystem::path& path,
                                                 std::optional<size_t> port) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadJsonText(path));
  const simdjson::padded_string json(absl::StrCat("[", text, "]"));
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document;
  if (const simdjson::error_code error = parser.iterate(json).get(document)) {
    return Invalid("is not JSON: ", simdjson::error_message(error));
  }
  try {
    return reader.Read(document, port);
  } catch (const simdjson::simdjson_error& error) {
    const char* end = json.data() + json.size();
    if (const char* at = nullptr; !document.current_location().get(at)) end = std::min(at, end);
    return Invalid("is not JSON: line ", std::count(json.data(), end, '\n') + 1, ": ",
                   error.what());
  }
}

}  // namespace

absl::StatusOr<std::vector<PortTensor>> ReadJsonTensors(const std::filesystem::path& path,
                                                        std::span<const Port> ports,
                                                        std::optional<size_t> port,
                                                        std::string_view role) {
  auto tensors = ReadWith(Reader(ports, role), path, port);
  if (!tensors.ok()) return WithContext(tensors.status(), path.string());
  return tensors;
}

}  // namespace octavo
