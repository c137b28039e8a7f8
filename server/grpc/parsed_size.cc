#include "server/grpc/parsed_size.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include "google/protobuf/io/coded_stream.h"

namespace octavo {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

// Each allows for a list that has just doubled.
constexpr size_t kBytesPerField = 64;
constexpr size_t kBytesPerMessage = 384;
constexpr size_t kBytesPerPackedByte = 16;
// Not worth reading.
constexpr size_t kSmallMessageBytes = size_t{16} << 10;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

size_t BytesPerByte(const FieldDescriptor* field) {
  if (field == nullptr || field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) return 1;
  const bool is_fixed =
      field->type() == FieldDescriptor::TYPE_FLOAT || field->type() == FieldDescriptor::TYPE_DOUBLE;
  return is_fixed ? 3 : kBytesPerPackedByte;
}

// False at anything that it cannot follow.
bool AddFields(CodedInputStream& stream, const Descriptor& type, size_t& bytes) {
  for (uint32_t tag = 0; (tag = stream.ReadTag()) != 0;) {
    bytes += kBytesPerField;
    uint64_t number = 0;
    int length = 0;
    const uint32_t wire_type = tag & 7;
    if (wire_type == kVarint && stream.ReadVarint64(&number)) continue;
    if ((wire_type == kFixed64 && stream.Skip(8)) || (wire_type == kFixed32 && stream.Skip(4))) {
      continue;
    }
    if (wire_type != kDelimited || !stream.ReadVarintSizeAsInt(&length)) return false;
    const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    if (field == nullptr || field->message_type() == nullptr) {
      if (!stream.Skip(length)) return false;
      bytes += length * BytesPerByte(field);
      continue;
    }
    bytes += kBytesPerMessage;
    const auto [limit, depth_left] = stream.IncrementRecursionDepthAndPushLimit(length);
    if (depth_left < 0 || !AddFields(stream, *field->message_type(), bytes) ||
        !stream.DecrementRecursionDepthAndPopLimit(limit)) {
      return false;
    }
  }
  return true;
}

}  // namespace

size_t ParsedSize(grpc::ByteBuffer& message, const Descriptor& type) {
  const size_t length = message.Length();
  if (length <= kSmallMessageBytes) return 2 * length;
  grpc::ProtoBufferReader reader(&message);
  CodedInputStream stream(&reader);
  size_t bytes = 0;
  if (AddFields(stream, type, bytes)) return bytes;
  return bytes +
         (length - std::min<size_t>(length, stream.CurrentPosition())) * kBytesPerPackedByte;
}

}  // namespace octavo
