// A model repository on disk, laid out as Triton's: ROOT/<model>/<version>/model.onnx, with an
// optional ROOT/<model>/config.pbtxt. Symbolic links are followed, and other files are ignored.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "server/core/model_store.h"

namespace octavo {

// `max_model_bytes` limits the files in one version's folder, together.
std::unique_ptr<ModelStore> NewFolderStore(std::filesystem::path root, uint64_t max_model_bytes);

}  // namespace octavo
