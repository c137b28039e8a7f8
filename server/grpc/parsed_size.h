#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <cstddef>

#include "google/protobuf/descriptor.h"

namespace octavo {

// About the most memory that a message can take once it is parsed. Two bytes on the wire can stand
// for a hundred, so its size alone says too little. Skips over strings, and so is quick for
// tensors.
size_t ParsedSize(grpc::ByteBuffer& message, const google::protobuf::Descriptor& type);

}  // namespace octavo
