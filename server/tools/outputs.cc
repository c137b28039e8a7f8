#include "server/tools/outputs.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "server/core/text_file.h"
#include "server/inference/datatype.h"
#include "server/tools/npy.h"
#include "server/tools/report.h"
#include "server/tools/text.h"

namespace octavo {
namespace {

using Labels = std::vector<std::string>;

std::string ElementText(const Tensor& tensor, int64_t index) {
  return absl::StrFormat("%.*g", IsFloat(tensor.type()) ? 6 : 20, Element(tensor, index));
}

// JSON has no NaN or infinity, so these are the strings that protobuf uses.
Json ElementJson(const Tensor& tensor, int64_t index) {
  const long double value = Element(tensor, index);
  if (tensor.type() == DataType::kBool) return value != 0;
  if (!IsFloat(tensor.type())) return value < 0 ? Json(int64_t(value)) : Json(uint64_t(value));
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  if (tensor.type() == DataType::kFloat64) return static_cast<double>(value);
  // The fewest digits that give the same float: 0.1, and not 0.10000000149011612.
  std::array<char, 32> digits{};
  std::to_chars(digits.begin(), digits.end(), static_cast<float>(value));
  return std::strtod(digits.data(), nullptr);
}

std::string Preview(const Tensor& tensor) {
  constexpr int64_t kShown = 8;
  std::string text;
  for (int64_t i = 0; i < std::min(tensor.count(), kShown); ++i) {
    absl::StrAppend(&text, " ", ElementText(tensor, i));
  }
  return tensor.count() > kShown ? text + " ..." : text;
}

// An output's name may be any text, such as "/head/Gemm_output_0" or "../x".
std::string FileName(std::string name, std::set<std::string>& taken) {
  constexpr size_t kMaxLength = 200;
  name.resize(std::min(name.size(), kMaxLength));
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

absl::StatusOr<Labels> ReadLabels(const std::filesystem::path& path) {
  if (path.empty()) return Labels();
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  Labels labels = absl::StrSplit(absl::StripTrailingAsciiWhitespace(text), '\n');
  for (std::string& label : labels) absl::StripAsciiWhitespace(&label);
  return labels;
}

// The last axis, but the 1000 of [rows, 1000, 1, 1], which a final convolution leaves.
int64_t ClassCount(const Shape& shape) {
  if (shape.size() == 4 && shape[2] == 1 && shape[3] == 1) return shape[1];
  return shape.empty() ? 1 : shape.back();
}

// Ties go to the lower index, and NaN comes last.
std::vector<int64_t> BestClasses(const Tensor& scores, int64_t start, int64_t classes, int top) {
  std::vector<int64_t> order(classes);
  std::iota(order.begin(), order.end(), 0);
  const auto best = order.begin() + std::min<int64_t>(top, classes);
  std::ranges::partial_sort(order, best, {}, [&](int64_t index) {
    const long double score = Element(scores, start + index);
    return std::tuple(std::isnan(score), std::isnan(score) ? 0 : -score, index);
  });
  order.erase(best, order.end());
  return order;
}

// Both forms of one output's report.
struct Entry {
  Json json;
  std::string text;
};

absl::Status AddRanking(const Output& output, int top, const Labels& labels, Entry& entry) {
  const Tensor& scores = output.tensor;
  const int64_t classes = ClassCount(scores.shape());
  if (!labels.empty() && std::ssize(labels) != classes) {
    return Invalid("output '", Printable(output.name), "' has ", classes,
                   " classes, but --labels has ", labels.size(), " lines");
  }
  std::vector<std::vector<std::string>> table = {{"Row", "Class", "Score"}};
  if (!labels.empty()) table[0].push_back("Label");
  Json& rows = entry.json["top"] = Json::array();
  for (int64_t start = 0; start < scores.count(); start += classes) {
    Json& row = rows.emplace_back();
    for (const int64_t index : BestClasses(scores, start, classes, top)) {
      row.push_back({{"class", index}, {"score", ElementJson(scores, start + index)}});
      table.push_back(
          {absl::StrCat(start / classes), absl::StrCat(index), ElementText(scores, start + index)});
      if (labels.empty()) continue;
      row.back()["label"] = labels[index];
      table.back().push_back(labels[index]);
    }
  }
  absl::StrAppend(&entry.text, "\n", FormatTable(table, {"Row", "Class", "Score"}));
  return absl::OkStatus();
}

absl::StatusOr<Entry> Describe(const Output& output, const OutputOptions& options,
                               const Labels& labels) {
  const Tensor& tensor = output.tensor;
  Entry entry{
      {{"name", output.name}, {"datatype", DatatypeName(tensor.type())}, {"shape", tensor.shape()}},
      absl::StrCat(Printable(output.name), " ", FormatInfo(tensor.info()))};
  if (options.top > 0) {
    ABSL_RETURN_IF_ERROR(AddRanking(output, options.top, labels, entry));
    return entry;
  }
  absl::StrAppend(&entry.text, Preview(tensor), "\n");
  if (options.json && options.folder.empty()) {
    Json& data = entry.json["data"] = Json::array();
    for (int64_t i = 0; i < tensor.count(); ++i) data.push_back(ElementJson(tensor, i));
  }
  return entry;
}

}  // namespace

long double Element(const Tensor& tensor, int64_t index) {
  return VisitType(tensor.type(), [&]<typename T>(T) {
    return static_cast<long double>(tensor.data<T>()[index]);
  });
}

absl::StatusOr<std::string> ReportOutputs(std::span<const Output> outputs,
                                          const OutputOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Labels labels, ReadLabels(options.labels));
  const std::filesystem::path& folder = options.folder;
  if (std::error_code error; !folder.empty() && !create_directories(folder, error) && error) {
    return absl::ErrnoToStatus(error.value(), "cannot create " + folder.string());
  }
  std::set<std::string> file_names;
  Entry report{{{"outputs", Json::array()}}, ""};
  for (const Output& output : outputs) {
    ABSL_ASSIGN_OR_RETURN(Entry entry, Describe(output, options, labels));
    if (!folder.empty()) {
      const std::filesystem::path path = folder / FileName(output.name, file_names);
      ABSL_RETURN_IF_ERROR(WriteNpy(path, output.tensor));
      entry.json["file"] = path.string();
      absl::StrAppend(&entry.text, "  saved as ", path.string(), "\n");
    }
    if (const std::optional<Comparison>& comparison = output.comparison) {
      entry.json["matches"] = comparison->passes;
      entry.json["comparison"] = comparison->text;
      absl::StrAppend(&entry.text,
                      comparison->passes ? "  matches: " : "  differs: ", comparison->text, "\n");
    }
    if (const std::optional<Distance>& distance = output.from_float) {
      entry.json["from_float"] = {{"cosine", distance->cosine},
                                  {"relative_error", distance->relative_error},
                                  {"largest_error", distance->largest_error}};
      absl::StrAppendFormat(
          &entry.text, "  from the float model: cosine %.6f, %.3g%% off, largest error %.3g\n",
          distance->cosine, 100 * distance->relative_error, distance->largest_error);
    }
    report.json["outputs"].push_back(std::move(entry.json));
    report.text += entry.text;
  }
  return options.json ? FormatJson(report.json) : report.text;
}

}  // namespace octavo
