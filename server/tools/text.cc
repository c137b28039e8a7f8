#include "server/tools/text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace octavo {

std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');
  return text;
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows,
                        const std::vector<std::string>& right_aligned) {
  const std::vector<std::string>& headings = rows.front();
  std::vector<int> widths(headings.size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max<int>(widths[i], row[i].size());
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const bool right = std::ranges::count(right_aligned, headings[i]) > 0;
      absl::StrAppendFormat(&table, "%*s  ", right ? widths[i] : -widths[i], Printable(row[i]));
    }
    absl::StripTrailingAsciiWhitespace(&table);
    table += '\n';
  }
  return table;
}

}  // namespace octavo
