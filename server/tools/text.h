// Text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace octavo {

// Names come from the model, so control characters in them must not reach a terminal.
std::string Printable(std::string text);

// Aligned columns. The first row has the headings, and `right_aligned` names those of numbers.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows,
                        const std::vector<std::string>& right_aligned);

}  // namespace octavo
