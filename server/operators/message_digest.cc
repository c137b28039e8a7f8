#include "server/operators/message_digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Every list and string is preceded by its length, so different messages give different input.
class Hasher {
 public:
  explicit Hasher(std::span<const v1::Tensor* const> left_out) : left_out_(left_out) {
    CHECK(context_ != nullptr && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
  }

  absl::Status AddMessage(const Message& message) {
    const Reflection& reflection = *message.GetReflection();
    if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
      return Invalid(message.GetTypeName(), " has field number ", unknown.field(0).number(),
                     ", which this server does not know");
    }
    if (const auto found = std::ranges::find(left_out_, &message); found != left_out_.end()) {
      for (const int word : {-1, int{(*found)->type()}, (*found)->shape_size()}) AddWord(word);
      return absl::OkStatus();
    }
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    AddWord(std::ssize(fields));
    for (const FieldDescriptor* field : fields) {
      const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
      AddWord(field->number());
      AddWord(count);
      for (int i = 0; i < count; ++i) {
        ABSL_RETURN_IF_ERROR(AddValue(reflection, message, field, i));
      }
    }
    return absl::OkStatus();
  }

  std::string Finish() {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    CHECK_EQ(EVP_DigestFinal_ex(context_.get(), digest, nullptr), 1);
    return absl::BytesToHexString({reinterpret_cast<const char*>(digest), sizeof digest});
  }

 private:
  void AddWord(int64_t word) { EVP_DigestUpdate(context_.get(), &word, sizeof word); }

  absl::Status AddValue(const Reflection& reflection, const Message& message,
                        const FieldDescriptor* field, int index) {
#define OCTAVO_GET(Type, ...)                                                           \
  (field->is_repeated()                                                                 \
       ? reflection.GetRepeated##Type(message, field, index __VA_OPT__(, ) __VA_ARGS__) \
       : reflection.Get##Type(message, field __VA_OPT__(, ) __VA_ARGS__))
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return AddMessage(OCTAVO_GET(Message));
      case FieldDescriptor::CPPTYPE_STRING: {
        std::string scratch;
        const std::string& text = OCTAVO_GET(StringReference, &scratch);
        AddWord(std::ssize(text));
        EVP_DigestUpdate(context_.get(), text.data(), text.size());
        break;
      }
      case FieldDescriptor::CPPTYPE_FLOAT:
        AddWord(std::bit_cast<int32_t>(OCTAVO_GET(Float)));
        break;
      case FieldDescriptor::CPPTYPE_INT32:
        AddWord(OCTAVO_GET(Int32));
        break;
      case FieldDescriptor::CPPTYPE_INT64:
        AddWord(OCTAVO_GET(Int64));
        break;
      case FieldDescriptor::CPPTYPE_BOOL:
        AddWord(OCTAVO_GET(Bool) ? 1 : 0);
        break;
      case FieldDescriptor::CPPTYPE_ENUM:
        AddWord(OCTAVO_GET(EnumValue));
        break;
      default:
        return absl::InternalError(absl::StrCat("cannot hash ", field->full_name()));
    }
#undef OCTAVO_GET
    return absl::OkStatus();
  }

  std::span<const v1::Tensor* const> left_out_;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
};

}  // namespace

absl::StatusOr<std::string> DigestMessage(const Message& message,
                                          std::span<const v1::Tensor* const> left_out) {
  Hasher hasher(left_out);
  ABSL_RETURN_IF_ERROR(hasher.AddMessage(message));
  return hasher.Finish();
}

}  // namespace octavo
