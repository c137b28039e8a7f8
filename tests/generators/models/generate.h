// Valid ONNX models at random, each with requests for it.
#pragma once

#include <optional>
#include <vector>

#include "tests/generators/choices.h"
#include "tests/generators/models/model.h"
#include "tests/generators/models/quantizer.h"

namespace octavo::testing {

// What most of a model is made of.
enum class Focus : uint8_t {
  // Products of every geometry, whose weights repeat under other shapes.
  kProducts,
  // The layers of quantized networks, at fixed sizes.
  kLayers,
  // Open sizes, and arithmetic on them.
  kShapes,
};

struct ModelCase {
  Model model;
  // At least one is valid.
  std::vector<Request> requests;
};

// Without `form`, the model has any one form or a mixture.
ModelCase GenerateModel(Choices& choices, Focus focus, std::optional<Form> form = std::nullopt);

}  // namespace octavo::testing
