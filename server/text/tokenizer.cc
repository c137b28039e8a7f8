#include "server/text/tokenizer.h"

#include <new>
#include <utility>

#include "kernels/errors.h"
#include "kernels/memory_budget.h"

namespace octavo {

// tokenizer_ffi/src/lib.rs defines and describes these.
namespace ffi {

struct Bytes {
  const char* data = nullptr;
  size_t size = 0;
};

struct Receiver {
  void* context;
  void (*on_error)(void* context, Bytes message);
  void (*on_tokens)(void* context, const uint32_t* ids, const uint32_t* types,
                    const uint32_t* special, size_t count, bool is_cut);
};

extern "C" {
void* OctavoNewEncoder(Bytes json, const TokenizerOptions* options, const Receiver* receiver);
void OctavoDeleteEncoder(void* encoder);
void OctavoEncode(const void* encoder, Bytes first, Bytes second, size_t max_second_tokens,
                  const Receiver* receiver);
}

}  // namespace ffi

namespace {

// Rust ends the process if it cannot allocate, so its worst case is charged first: for a file, a
// Unigram model's trie; for a text, a word in every byte.
constexpr size_t kBytesPerFileByte = 24;
constexpr size_t kBytesPerTextByte = 512;

ffi::Bytes BytesOf(std::string_view text) { return {text.empty() ? "" : text.data(), text.size()}; }

ffi::Receiver ReceiverFor(absl::StatusOr<Tokens>& result) {
  const auto on_error = [](void* context, ffi::Bytes message) noexcept {
    *static_cast<absl::StatusOr<Tokens>*>(context) =
        Invalid(std::string_view(message.data, message.size));
  };
  const auto on_tokens = [](void* context, const uint32_t* ids, const uint32_t* types,
                            const uint32_t* special, size_t count, bool is_cut) noexcept {
    auto& tokens = *static_cast<absl::StatusOr<Tokens>*>(context);
    try {
      tokens = Tokens{
          {ids, ids + count}, {types, types + count}, count > 0 && special[count - 1] != 0, is_cut};
    } catch (const std::bad_alloc& failure) {
      tokens = OutOfMemory(failure);
    }
  };
  return {&result, on_error, on_tokens};
}

}  // namespace

absl::StatusOr<Tokenizer> Tokenizer::Create(std::string_view json,
                                            const TokenizerOptions& options) {
  MemoryCharge parsing(MemoryUse::kWeights);
  ABSL_RETURN_IF_ERROR(parsing.GrowTo(json.size() * kBytesPerFileByte));
  absl::StatusOr<Tokens> failure;
  const ffi::Receiver receiver = ReceiverFor(failure);
  void* encoder = ffi::OctavoNewEncoder(BytesOf(json), &options, &receiver);
  if (encoder == nullptr) return failure.status();
  return Tokenizer(std::shared_ptr<void>(encoder, ffi::OctavoDeleteEncoder));
}

absl::StatusOr<Tokens> Tokenizer::Encode(std::string_view first,
                                         std::optional<std::string_view> second,
                                         size_t max_second_tokens) const {
  MemoryCharge working;
  ABSL_RETURN_IF_ERROR(
      working.GrowTo((first.size() + second.value_or("").size()) * kBytesPerTextByte));
  absl::StatusOr<Tokens> tokens;
  const ffi::Receiver receiver = ReceiverFor(tokens);
  ffi::OctavoEncode(encoder_.get(), BytesOf(first), second ? BytesOf(*second) : ffi::Bytes(),
                    max_second_tokens, &receiver);
  return tokens;
}

}  // namespace octavo
