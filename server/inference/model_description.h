// A model as the protocol's metadata, configuration and statistics messages give it.
#pragma once

#include "inference/inference.pb.h"
#include "server/core/model.h"

namespace octavo {

// Whether clients are told that the first axis counts rows. Such a model need not merge requests.
// This and the next two need a model that can serve.
bool HasBatchAxis(const Model& model);

// All but the list of versions.
void Describe(const Model& model, inference::ModelMetadataResponse& metadata);
void Describe(const Model& model, inference::ModelConfig& config);
void Describe(const Model& model, inference::ModelStatistics& statistics);

}  // namespace octavo
