#pragma once

#include "absl/status/status.h"
#include "graph/op.h"

namespace octavo {

// Is asked before a request's outputs are allocated: before the work, where their shapes allow.
class ReplyRoom {
 public:
  virtual ~ReplyRoom() = default;

  // A failure becomes the request's. It may be asked again for the same outputs.
  virtual absl::Status ChargeReply(const TensorInfos& outputs) = 0;
};

}  // namespace octavo
