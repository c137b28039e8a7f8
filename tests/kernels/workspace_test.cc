#include "kernels/workspace.h"

#include <gtest/gtest.h>

#include <array>

#include "kernels/parallel.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

absl::Status TakeAll(Workspace& workspace, std::initializer_list<size_t> sizes) {
  return workspace.ParallelFor(1, 1, [&](int64_t, int64_t) {
    Scratch scratch(workspace);
    for (const size_t size : sizes) scratch.Take<char>(size);
    return absl::OkStatus();
  });
}

TEST(Workspace, KeepsItsMemoryUntilReleased) {
  Workspace workspace;
  ASSERT_OK(TakeAll(workspace, {100, 20}));
  ASSERT_OK(TakeAll(workspace, {50}));
  EXPECT_EQ(workspace.bytes(), 120);
  workspace.Release();
  EXPECT_EQ(workspace.bytes(), 0);
}

TEST(Workspace, RefusesToPassItsLimit) {
  Workspace workspace(1000);
  EXPECT_TRUE(Fails(TakeAll(workspace, {600, size_t{1} << 50}),
                    absl::StatusCode::kResourceExhausted, "the limit is 1000"));
  EXPECT_EQ(workspace.bytes(), 600);
  workspace.set_limit(599);
  EXPECT_EQ(workspace.bytes(), 0);
}

TEST(Workspace, DoesNotHoldEarlierWorkAgainstLater) {
  Workspace workspace(1000);
  ASSERT_OK(TakeAll(workspace, {900, 100}));
  EXPECT_OK(TakeAll(workspace, {100, 900}));
}

TEST(Workspace, GivesEachThreadItsOwnAndReportsTheEarliestFailure) {
  SetKernelThreads(2);
  Workspace workspace;
  std::array<char*, 2> taken = {};
  const absl::Status status = workspace.ParallelFor(2, 1, [&](int64_t begin, int64_t) {
    taken[begin] = Scratch(workspace).Take<char>(10);
    return absl::InternalError(begin == 0 ? "first" : "second");
  });
  EXPECT_NE(taken[0], taken[1]);
  EXPECT_EQ(status.message(), "first");
}

}  // namespace
}  // namespace octavo::testing
