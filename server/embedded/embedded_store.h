// The model that is served when there is no repository: `digits`, made by make_digits.py.
#pragma once

#include <memory>
#include <string_view>

#include "server/core/model_store.h"

namespace octavo {

std::unique_ptr<ModelStore> NewEmbeddedStore();

// A ModelInferRequest for that model, as one line of JSON.
std::string_view EmbeddedSampleRequest();

}  // namespace octavo
