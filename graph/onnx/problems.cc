#include "graph/onnx/problems.h"

#include <utf8_validity.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace octavo::onnx_import {
namespace {

// These keep the error readable when one cause repeats in every layer, or the file is noise.
constexpr size_t kMaxReasons = 100;
constexpr size_t kMaxPlacesPerReason = 12;
constexpr size_t kMaxTextBytes = 500;

}  // namespace

bool IsUtf8(std::string_view text) { return utf8_range::IsStructurallyValid(text); }

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty() && result.size() < kMaxTextBytes) {
    std::string_view clean = text.substr(0, kMaxTextBytes);
    clean = clean.substr(0, utf8_range::SpanStructurallyValid(clean));
    clean = {clean.begin(), std::ranges::find_if(clean, absl::ascii_iscntrl)};
    if (clean.empty()) absl::StrAppendFormat(&result, "\\x%02x", static_cast<uint8_t>(text[0]));
    result += clean;
    text.remove_prefix(std::max<size_t>(clean.size(), 1));
  }
  return text.empty() ? result : result + "...";
}

std::string Label(std::string_view kind, std::string_view name) {
  return absl::StrCat(Printable(kind), " '", Printable(name), "'");
}

void Problems::Add(std::string_view place, const absl::Status& status) {
  if (status.ok()) return;
  unsupported_ |= absl::IsUnimplemented(status);
  std::string reason = Printable(absl::StripPrefix(status.message(), absl::StrCat(place, ": ")));
  const auto known = std::ranges::find(problems_, reason, &Problem::reason);
  if (known != problems_.end()) {
    known->places.emplace_back(place);
  } else if (problems_.size() < kMaxReasons) {
    problems_.push_back({std::move(reason), {std::string(place)}});
  } else {
    ++unlisted_;
  }
}

absl::Status Problems::ToStatus() const {
  if (problems_.empty()) return absl::OkStatus();
  std::vector<std::string> parts;
  for (const auto& [reason, places] : problems_) {
    const size_t shown = std::min(places.size(), kMaxPlacesPerReason);
    const std::string others =
        shown < places.size() ? absl::StrCat(" and ", places.size() - shown, " more") : "";
    parts.push_back(absl::StrCat(absl::StrJoin(places.data(), places.data() + shown, ", "), others,
                                 ": ", reason));
  }
  if (unlisted_ > 0) parts.push_back(absl::StrCat("and ", unlisted_, " more problems"));
  return {unsupported_ ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInvalidArgument,
          absl::StrJoin(parts, "; ")};
}

}  // namespace octavo::onnx_import
