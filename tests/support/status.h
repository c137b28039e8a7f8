// Assertions on absl::Status and absl::StatusOr.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "absl/status/statusor.h"

namespace octavo::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// EXPECT_TRUE(Fails(result, absl::StatusCode::kInvalidArgument, "axis 3"))
template <typename Result>
::testing::AssertionResult Fails(const Result& result, absl::StatusCode code,
                                 std::string_view message_part) {
  const absl::Status& status = StatusOf(result);
  if (status.code() == code && status.message().find(message_part) != std::string_view::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "got " << status;
}

}  // namespace octavo::testing

#define ASSERT_OK(result) ASSERT_EQ(::octavo::testing::StatusOf(result), absl::OkStatus())
#define EXPECT_OK(result) EXPECT_EQ(::octavo::testing::StatusOf(result), absl::OkStatus())
