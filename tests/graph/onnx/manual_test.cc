#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graph/ops/registry.h"

namespace octavo {
namespace {

constexpr char kPage[] = OCTAVO_SOURCE_DIR "/docs/onnx-operators.md";
constexpr std::string_view kMarker =
    "<!-- The rest is generated from graph/ops/operators.inc. -->\n";

std::string RenderTable() {
  std::vector<OperatorEntry> entries(OperatorTable().begin(), OperatorTable().end());
  std::ranges::sort(entries, {},
                    [](const auto& entry) { return std::tuple(entry.domain, entry.type); });
  std::string table = "\n| Operator | Limits |\n|---|---|\n";
  for (const OperatorEntry& entry : entries) {
    absl::StrAppend(&table, "| ", entry.domain, entry.domain.empty() ? "" : ".", entry.type, " | ",
                    entry.limits, " |\n");
  }
  return table;
}

TEST(Manual, ListsTheRegistry) {
  std::ifstream file(kPage);
  std::string page(std::istreambuf_iterator<char>(file), {});
  const size_t marker = page.find(kMarker);
  ASSERT_NE(marker, std::string::npos);
  const std::string current = absl::StrCat(page.substr(0, marker), kMarker, RenderTable());
  if (std::getenv("OCTAVO_UPDATE_DOCS") != nullptr) std::ofstream(kPage) << (page = current);
  EXPECT_TRUE(page == current)
      << "docs/onnx-operators.md is out of date. Run:\n"
         "  OCTAVO_UPDATE_DOCS=1 build/tests/graph/onnx/onnx_test --gtest_filter='Manual.*'";
}

}  // namespace
}  // namespace octavo
