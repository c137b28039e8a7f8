#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace octavo {

// The files that an ONNX model names as its external data, found without reading its weights. A
// damaged model gives those before the damage.
std::set<std::string> ExternalLocations(const std::filesystem::path& model_file);

}  // namespace octavo
