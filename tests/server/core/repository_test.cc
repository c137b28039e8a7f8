#include "server/core/repository.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "graph/plan/executor.h"
#include "kernels/errors.h"
#include "tests/server/core/graphs.h"
#include "tests/support/status.h"

namespace octavo {
namespace {

using absl::StatusCode;
using testing::Fails;

constexpr int kCorrupt = -1;

// One model, "m". Each version's "file" is the amount that it adds.
struct FakeStore : ModelStore {
  absl::StatusOr<std::vector<std::string>> ListModels() override {
    return std::vector<std::string>{"m"};
  }
  absl::StatusOr<ModelConfig> ReadConfig(const std::string&) override { return config; }
  absl::StatusOr<StoredVersions> ListVersions(const std::string&, const ModelConfig&) override {
    StoredVersions fingerprints;
    for (const auto& [version, amount] : files) fingerprints[version] = absl::StrCat(amount);
    return fingerprints;
  }
  absl::StatusOr<StoredModel> ReadModel(const std::string&, int64_t version, const ModelConfig&,
                                        SizeHook) override {
    ++reads;
    const int amount = files.at(version);
    if (while_reading) std::exchange(while_reading, nullptr)();
    if (amount == kCorrupt) return Invalid("corrupt");
    return StoredModel{testing::Adder(amount)};
  }

  ModelConfig config;
  std::map<int64_t, int> files;
  std::function<void()> while_reading;
  std::atomic<int> reads = 0;
};

class RepositoryTest : public ::testing::Test {
 protected:
  void ScanWith(std::map<int64_t, int> files) {
    store->files = std::move(files);
    ASSERT_OK(repository.Scan());
  }

  absl::StatusOr<int> Added(std::string_view version = "") const {
    ABSL_ASSIGN_OR_RETURN(const auto model, repository.Find("m", version));
    ABSL_RETURN_IF_ERROR(model->CheckReady());
    const Tensor zero = Tensor::Scalar<int32_t>(0);
    return *Executor().Run(*model->program, {&zero, 1})->front().data<int32_t>();
  }

  FakeStore* store = new FakeStore;
  Observers observers;
  Repository repository{std::unique_ptr<ModelStore>(store), {}, observers};
};

TEST_F(RepositoryTest, AnUnknownModelIsWorthRetryingOnlyBeforeTheFirstScan) {
  EXPECT_TRUE(Fails(Added(), StatusCode::kUnavailable, "still loading"));
  ScanWith({});
  EXPECT_TRUE(Fails(Added(), StatusCode::kNotFound, "'m'"));
}

TEST_F(RepositoryTest, ReadsAFileOnceForEachChange) {
  ScanWith({{1, 10}, {2, kCorrupt}});
  ScanWith({{1, 10}, {2, kCorrupt}});
  EXPECT_EQ(store->reads, 2);
  EXPECT_EQ(Added().value(), 10);
  EXPECT_TRUE(Fails(Added("2"), StatusCode::kFailedPrecondition, "corrupt"));
  ScanWith({{1, 10}, {2, 20}});
  EXPECT_EQ(store->reads, 3);
  EXPECT_EQ(Added().value(), 20);
}

TEST_F(RepositoryTest, DiscardsFilesThatChangeWhileTheyAreRead) {
  ScanWith({{1, 10}});
  store->while_reading = [this] { store->files[1] = 12; };
  ScanWith({{1, 11}});
  EXPECT_EQ(Added().value(), 12);
  EXPECT_EQ(store->reads, 3);
}

TEST_F(RepositoryTest, KeepsTheNewestVersionsThatLoad) {
  store->config.max_versions = 2;
  ScanWith({{1, 10}, {2, 20}, {3, 30}, {4, kCorrupt}});
  EXPECT_EQ(Added().value(), 30);
  EXPECT_EQ(Added("2").value(), 20);
  EXPECT_TRUE(Fails(Added("1"), StatusCode::kNotFound, "it has 2, 3, 4"));
}

TEST_F(RepositoryTest, AProgramLivesAsLongAsItsLastRequest) {
  ScanWith({{1, 10}});
  std::shared_ptr<const Program> held = repository.Find("m", "").value()->program;
  const std::weak_ptr<const Program> program = held;
  ASSERT_OK(repository.Unload("m"));
  ASSERT_OK(repository.Scan());
  EXPECT_TRUE(Fails(Added(), StatusCode::kFailedPrecondition, "unloaded"));
  held.reset();
  EXPECT_TRUE(program.expired());
  ASSERT_OK(repository.Load("m"));
  EXPECT_EQ(Added().value(), 10);
}

TEST_F(RepositoryTest, ReadersSeeEverySwapWholeAndInOrder) {
  store->config.max_versions = 1;
  ScanWith({{0, 0}});
  constexpr int kLast = 100;
  const auto read = [this] {
    for (int seen = 0; seen < kLast;) {
      const int added = Added().value_or(-1);
      ASSERT_GE(added, seen);
      seen = added;
    }
  };
  const std::jthread first(read);
  const std::jthread second(read);
  for (int i = 1; i <= kLast; ++i) ScanWith({{i / 2, i}});
}

}  // namespace
}  // namespace octavo
