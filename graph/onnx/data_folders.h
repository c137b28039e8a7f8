// Where a model's external data may lie once links are followed:
//
// - under the model's folder;
// - under the folder that the model file itself links into, or beside a link on the way there;
// - in the store that a Hugging Face cache shares among its models, if the model file links into
//   that cache and the data has a link of its own in the model's folder.
//
// Folders are compared by identity and never by canonical path, as a path through /proc/PID/root
// into another container has none.
#pragma once

#include <filesystem>

namespace octavo::onnx_import {

// Both files must exist. Throws filesystem_error.
bool BelongsToModel(const std::filesystem::path& data, const std::filesystem::path& model);

}  // namespace octavo::onnx_import
