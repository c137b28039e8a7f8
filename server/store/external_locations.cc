#include "server/store/external_locations.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <map>

namespace octavo {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

enum class Message : uint8_t { kModel, kGraph, kNode, kAttribute, kTensor, kEntry };

struct Field {
  Message owner;
  int number;
  Message type;
};

// The ways from a ModelProto to a TensorProto's external_data.
constexpr std::array<Field, 6> kFields = {{{Message::kModel, 7, Message::kGraph},
                                           {Message::kGraph, 1, Message::kNode},
                                           {Message::kGraph, 5, Message::kTensor},
                                           {Message::kNode, 5, Message::kAttribute},
                                           {Message::kAttribute, 5, Message::kTensor},
                                           {Message::kTensor, 13, Message::kEntry}}};
constexpr int kEntryKey = 1;
constexpr int kEntryValue = 2;

bool Collect(CodedInputStream& input, Message message, std::set<std::string>& locations) {
  std::map<int, std::string> entry;
  while (const uint32_t tag = input.ReadTag()) {
    const int number = WireFormatLite::GetTagFieldNumber(tag);
    const auto* field = std::ranges::find_if(
        kFields, [&](const Field& each) { return each.owner == message && each.number == number; });
    const bool delimited =
        WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    if (delimited && message == Message::kEntry) {
      if (!WireFormatLite::ReadBytes(&input, &entry[number])) return false;
    } else if (delimited && field != kFields.end()) {
      const CodedInputStream::Limit limit = input.ReadLengthAndPushLimit();
      if (!Collect(input, field->type, locations)) return false;
      input.PopLimit(limit);
    } else if (!WireFormatLite::SkipField(&input, tag)) {
      return false;
    }
  }
  if (entry[kEntryKey] == "location") locations.insert(entry[kEntryValue]);
  return true;
}

}  // namespace

std::set<std::string> ExternalLocations(const std::filesystem::path& model_file) {
  std::set<std::string> locations;
  const int descriptor = open(model_file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return locations;
  google::protobuf::io::FileInputStream file(descriptor);
  file.SetCloseOnDelete(true);
  CodedInputStream input(&file);
  Collect(input, Message::kModel, locations);
  return locations;
}

}  // namespace octavo
