// Models on disk. A repository is laid out as Triton's: ROOT/<model>/<version>/model.onnx, with an
// optional ROOT/<model>/config.pbtxt. ROOT/<model>/*.onnx and ROOT/<model>.onnx are version 1.
// A model's folder, a version's, or ROOT itself may be laid out as on the Hugging Face hub.
// Symbolic links are followed. What only looks like a model is listed with the reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "server/core/model_store.h"

namespace octavo {

struct FolderOptions {
  // A repository, one model file, or one text model's folder.
  std::filesystem::path root;
  // Whether it was given as a model. If not, a folder that holds other models is never one itself.
  bool names_model = false;
  // If set, the name of that file or of ROOT/model.onnx, or of the one model that ROOT holds if
  // that is a file or ROOT is its own folder.
  std::string model_name;
  // For what a model's config.pbtxt leaves out.
  ModelConfig defaults;
  // Of one version's model file and external data together.
  uint64_t max_model_bytes = uint64_t{8} << 30;
  // How long files that are newer than the store must have stayed unchanged, to be loaded.
  Clock::duration quiet_time = std::chrono::seconds(1);

  bool IsOneFile() const;
  // The text model's folder, if the root stands for one.
  std::optional<std::filesystem::path> TextFolder() const;
};

std::unique_ptr<ModelStore> NewFolderStore(FolderOptions options);

}  // namespace octavo
