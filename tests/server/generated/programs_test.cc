// Random programs of the operator API, against their operations run one by one.
#include <gtest/gtest.h>

#include "tests/generators/programs/generate.h"
#include "tests/generators/seeds.h"

namespace octavo::testing {
namespace {

TEST(GeneratedPrograms, GiveTheBytesOfTheirOperationsAlone) {
  for (const int seed : Seeds(400)) {
    Choices choices = Choices::FromSeed(seed);
    const absl::Status status = CheckProgram(GenerateProgram(choices));
    EXPECT_TRUE(status.ok()) << "seed " << seed << ": " << status.message();
  }
}

// A fuzzer starts from such inputs.
TEST(GeneratedPrograms, FewBytesStillGiveAValidProgram) {
  for (const size_t size : {0, 1, 7, 40, 300}) {
    Choices choices(std::string(size, '\xFF'));
    EXPECT_EQ(CheckProgram(GenerateProgram(choices)), absl::OkStatus());
  }
}

}  // namespace
}  // namespace octavo::testing
