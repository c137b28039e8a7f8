#include "server/inference/json_elements.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

template <typename T>
bool ParseWhole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

template <typename T>
bool ParseElement(std::string_view token, T& element) {
  const bool quoted = token.size() > 2 && token.front() == '"';
  if (quoted) token = token.substr(1, token.size() - 2);
  double number = 0;
  if constexpr (IsFloat(TypeOf<T>())) {
    if (!ParseWhole(token, number) || (quoted && std::isfinite(number))) return false;
    element = static_cast<T>(number);
    return std::isfinite(static_cast<double>(element)) == std::isfinite(number);
  } else {
    if (quoted && sizeof(T) < sizeof(int64_t)) return false;
    if constexpr (std::is_same_v<T, bool>) {
      element = token == "true";
      if (element || token == "false") return true;
    } else if (ParseWhole(token, element)) {
      return true;
    }
    // From 2^53, a number written as a float has lost its last digits.
    if (!ParseWhole(token, number) || number != std::trunc(number) || std::abs(number) >= 0x1p53 ||
        number < static_cast<double>(std::numeric_limits<T>::min()) ||
        number > static_cast<double>(std::numeric_limits<T>::max())) {
      return false;
    }
    element = static_cast<T>(number);
    return true;
  }
}

template <typename T>
class ListReader {
 public:
  ListReader(std::string_view type_name, JsonElements& elements)
      : type_name_(type_name), nesting_(elements.shape), bytes_(elements.bytes) {}

  absl::Status Read(simdjson::ondemand::value value, size_t depth = 0) {
    const std::string_view token = JsonToken(value);
    if (depth == nesting_.size() && (rank_known_ || token != "[")) {
      rank_known_ = true;
      T element{};
      if (!ParseElement(token, element)) return Misfit(token);
      bytes_.append(reinterpret_cast<const char*>(&element), sizeof(T));
      return absl::OkStatus();
    }
    if (token != "[") return Ragged(depth);
    if (!rank_known_) {
      if (depth == kMaxRank) return Invalid("the lists nest past the highest rank, ", kMaxRank);
      nesting_.emplace_back();
    }
    const bool first = !rank_known_;
    int64_t length = 0;
    for (auto item : value.get_array()) {
      ABSL_RETURN_IF_ERROR(Read(item.value(), depth + 1));
      ++length;
    }
    rank_known_ = true;
    if (first) nesting_[depth] = length;
    return length == nesting_[depth] ? absl::OkStatus() : Ragged(depth);
  }

 private:
  absl::Status Misfit(std::string_view token) const {
    return Invalid("element ", bytes_.size() / sizeof(T), " is ", DescribeJsonToken(token),
                   ", which does not fit ", type_name_);
  }

  static absl::Status Ragged(size_t axis) {
    return Invalid("the lists along axis ", axis, " differ in length");
  }

  const std::string_view type_name_;
  Shape& nesting_;
  std::string& bytes_;
  bool rank_known_ = false;
};

template <typename T>
void AppendNumber(T value, std::string& json) {
  std::array<char, 32> digits{};
  const std::string_view text(digits.data(),
                              std::to_chars(digits.begin(), digits.end(), value).ptr);
  json += text;
  // Without it, some readers would take -0 for the integer 0.
  if (IsFloat(TypeOf<T>()) && text.find_first_of(".e") == std::string_view::npos) json += ".0";
}

template <typename T>
void AppendElement(const char* bytes, std::string& json) {
  // The one float whose shortest digits come back as its neighbour when read through a double.
  constexpr float kRoundsTwice = 7.038531e-26F;
  std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> value;
  std::memcpy(&value, bytes, sizeof(T));
  if constexpr (std::is_same_v<T, bool>) {
    json += value != 0 ? "true" : "false";
  } else if constexpr (IsInteger(TypeOf<T>())) {
    AppendNumber(value, json);
  } else if (const auto wide = static_cast<double>(value); std::isnan(wide)) {
    json += R"("NaN")";
  } else if (std::isinf(wide)) {
    json += wide < 0 ? R"("-Infinity")" : R"("Infinity")";
  } else if (std::is_same_v<T, double> || std::abs(wide) == kRoundsTwice) {
    AppendNumber(wide, json);
  } else {
    AppendNumber(static_cast<float>(value), json);
  }
}

}  // namespace

absl::StatusOr<JsonElements> ReadJsonElements(simdjson::ondemand::value data,
                                              const JsonElementsFormat& format) {
  // A stated shape is not trusted with much memory.
  constexpr int64_t kMaxReserved = 1 << 20;
  JsonElements elements;
  const int64_t count = format.shape ? ElementCount(*format.shape) : 0;
  elements.bytes.reserve(std::min(count, kMaxReserved) * ElementSize(format.type));
  ABSL_RETURN_IF_ERROR(VisitType(format.type, [&]<typename T>(T) {
    return ListReader<T>(format.type_name, elements).Read(data);
  }));
  if (!format.shape) return elements;
  const Shape nesting = std::exchange(elements.shape, *format.shape);
  const bool nested = nesting.size() > 1 && count > 0;
  if (ElementCount(nesting) != count || (nested && nesting != elements.shape)) {
    return Invalid("the shape is ", FormatShape(elements.shape), ", but the data has shape ",
                   FormatShape(nesting));
  }
  return elements;
}

void AppendJsonElements(DataType type, std::string_view bytes, std::string& json) {
  json += '[';
  VisitType(type, [&]<typename T>(T) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      if (at > 0) json += ',';
      AppendElement<T>(&bytes[at], json);
    }
  });
  json += ']';
}

std::string_view JsonToken(simdjson::ondemand::value& value) {
  const std::string_view token = absl::StripTrailingAsciiWhitespace(value.raw_json_token());
  if (token.empty() || token == "," || token == ":" || token == "]" || token == "}") {
    throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  }
  return token;
}

std::string DescribeJsonToken(std::string_view token) {
  constexpr size_t kMaxLength = 40;
  if (token == "[") return "a list";
  if (token == "{") return "an object";
  return absl::StrCat(token.substr(0, kMaxLength), token.size() > kMaxLength ? "..." : "");
}

bool ParseJsonInteger(std::string_view token, int64_t& value) { return ParseElement(token, value); }

}  // namespace octavo
