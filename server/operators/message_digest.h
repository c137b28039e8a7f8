// Names a message by its content.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "octavo/v1/tensor.pb.h"

namespace octavo {

// SHA-256, in hexadecimal, of the fields that are set, however a client encoded them. Of the
// tensors in `left_out` only the type and rank count. A field that this server does not know is
// refused.
//
// The hash has to resist collisions: equal digests share one program between all clients.
absl::StatusOr<std::string> DigestMessage(const google::protobuf::Message& message,
                                          std::span<const v1::Tensor* const> left_out = {});

}  // namespace octavo
