// Reads the files that go with a model's graph: those of a text model, and lists of labels.
#pragma once

#include <filesystem>
#include <span>

#include "absl/functional/function_ref.h"
#include "server/core/model_store.h"

namespace octavo {

// Told of each file before it is opened, even one that is missing. If it fails, that is not read.
using BeforeReading = absl::FunctionRef<absl::Status(const std::filesystem::path&)>;

// From the first of the folders that has a tokenizer.json. Null if none has.
TextSide ReadTextSide(std::span<const std::filesystem::path> folders, const Graph& graph,
                      const ModelConfig& config, BeforeReading before_reading);

// One label a line.
ClassLabels ReadLabelFile(const std::filesystem::path& folder, const std::string& name,
                          BeforeReading before_reading);

}  // namespace octavo
