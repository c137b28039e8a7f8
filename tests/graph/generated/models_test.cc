// Random models against the reference, and against new programs. tests/generators/models/check.h
// has the properties, and enclosure.h the reason for each tolerance.
#include <gtest/gtest.h>

#include "tests/generators/models/check.h"
#include "tests/generators/seeds.h"

namespace octavo::testing {
namespace {

Coverage CheckModels(int count, Focus focus, std::optional<Form> form = std::nullopt) {
  Coverage coverage;
  for (const int seed : Seeds(count)) {
    Choices choices = Choices::FromSeed(seed);
    const absl::Status status = CheckModel(GenerateModel(choices, focus, form), coverage);
    EXPECT_TRUE(status.ok()) << "seed " << seed << ": " << status.message();
  }
  // A reference that shrugs, or allows anything, would pass every model.
  EXPECT_GT(coverage.valid, 4 * coverage.undefined);
  EXPECT_GT(coverage.pinned, coverage.elements * 3 / 4);
  return coverage;
}

TEST(GeneratedModels, ProductsWithEqualWeightBytes) { CheckModels(200, Focus::kProducts); }

TEST(GeneratedModels, QdqLayers) { CheckModels(150, Focus::kLayers, Form::kQdq); }

TEST(GeneratedModels, QOperatorLayers) { CheckModels(100, Focus::kLayers, Form::kOperator); }

TEST(GeneratedModels, DynamicLayers) { CheckModels(100, Focus::kLayers, Form::kDynamic); }

TEST(GeneratedModels, OpenShapes) { EXPECT_GT(CheckModels(200, Focus::kShapes).invalid, 50); }

// A fuzzer starts from such inputs.
TEST(GeneratedModels, FewBytesStillGiveAValidModel) {
  Coverage coverage;
  for (const Focus focus : {Focus::kProducts, Focus::kLayers, Focus::kShapes}) {
    for (const size_t size : {0, 1, 7, 40, 300}) {
      Choices choices(std::string(size, '\xFF'));
      EXPECT_EQ(CheckModel(GenerateModel(choices, focus), coverage), absl::OkStatus());
    }
  }
}

}  // namespace
}  // namespace octavo::testing
