#include "graph/onnx/problems.h"

#include <utf8_validity.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/errors.h"

namespace octavo::onnx_import {
namespace {

// These keep the error readable when one cause repeats in every layer, or the file is noise.
constexpr size_t kMaxReasons = 100;
constexpr size_t kMaxPlacesPerReason = 3;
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
  std::string reason = Printable(status.message());
  const auto known = std::ranges::find(problems_, reason, &Problem::reason);
  if (known != problems_.end()) {
    if (++known->count <= kMaxPlacesPerReason) known->places.emplace_back(place);
  } else if (problems_.size() < kMaxReasons) {
    problems_.push_back({std::move(reason), {std::string(place)}});
  } else {
    ++unlisted_;
  }
}

absl::Status Problems::ToStatus() const {
  if (problems_.empty()) return absl::OkStatus();
  std::vector<std::string> parts;
  for (const auto& [reason, places, count] : problems_) {
    const std::string others =
        count > places.size() ? absl::StrCat(" and ", count - places.size(), " more") : "";
    parts.push_back(absl::StrCat(absl::StrJoin(places, ", "), others, ": ", reason));
  }
  if (unlisted_ > 0) parts.push_back(absl::StrCat("and ", unlisted_, " more problems"));
  const std::string causes = absl::StrJoin(parts, "; ");
  if (!unsupported_) {
    return Invalid(causes, ". Check that the model's files are all there, or export it again");
  }
  return Unsupported(
      causes, ". Export the model without these; docs/onnx-operators.md lists what it may use");
}

}  // namespace octavo::onnx_import
