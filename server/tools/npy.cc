#include "server/tools/npy.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/cpu/transpose.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 16;

struct Header {
  TensorInfo info;
  bool big_endian = false;
  bool fortran_order = false;
};

// Such as "f4". NumPy has no bfloat16, and saves that of ml_dtypes as two plain bytes.
std::string TypeCode(DataType type) {
  if (type == DataType::kBfloat16) return "V2";
  return absl::StrCat(TypeName(type).substr(0, 1), ElementSize(type));
}

// The header is a Python dict literal. Gives what lies between `open` and `close` after `key`.
std::string_view Field(std::string_view header, std::string_view key, std::string_view open,
                       std::string_view close) {
  const size_t start = header.find(open, header.find(':', header.find(key)));
  if (start == std::string_view::npos) return "?";
  header.remove_prefix(start + open.size());
  return absl::StripAsciiWhitespace(header.substr(0, header.find_first_of(close)));
}

absl::StatusOr<DataType> ParseType(std::string_view description) {
  for (int i = 0; i <= static_cast<int>(DataType::kFloat64); ++i) {
    const auto type = static_cast<DataType>(i);
    if (description.size() == 3 && description.ends_with(TypeCode(type))) return type;
  }
  return Unsupported("dtype '", absl::CHexEscape(description), "' is not a number or a bool");
}

absl::StatusOr<Header> ReadHeader(std::istream& file) {
  std::string start(kMagic.size() + 2, '\0');
  file.read(start.data(), std::ssize(start));
  if (start.starts_with("PK")) return Invalid("is a .npz archive; save each array with numpy.save");
  if (!start.starts_with(kMagic)) return Invalid("is not a .npy file");
  uint32_t length = 0;
  file.read(reinterpret_cast<char*>(&length), start[kMagic.size()] == 1 ? 2 : 4);
  std::string text(std::min(length, kMaxHeaderBytes), '\0');
  if (length > kMaxHeaderBytes || !file.read(text.data(), length)) {
    return Invalid("has a damaged header");
  }
  std::ranges::replace(text, '"', '\'');

  const std::string_view description = Field(text, "'descr'", "'", "'");
  Header header{.big_endian = description.starts_with('>'),
                .fortran_order = Field(text, "'fortran_order'", ":", ",}") == "True"};
  ABSL_ASSIGN_OR_RETURN(header.info.type, ParseType(description));
  for (const std::string_view size :
       absl::StrSplit(Field(text, "'shape'", "(", ")"), ',', absl::SkipWhitespace())) {
    // Python 2 wrote sizes such as 3L.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &header.info.shape.emplace_back())) {
      return Invalid("has a damaged shape in its header");
    }
  }
  ABSL_RETURN_IF_ERROR(CheckShape(header.info.shape));
  return header;
}

absl::StatusOr<Tensor> Read(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t file_bytes = std::filesystem::file_size(path, error);
  std::ifstream file(path, std::ios::binary);
  if (error || !file) return absl::ErrnoToStatus(error ? error.value() : errno, "cannot be read");
  ABSL_ASSIGN_OR_RETURN(const Header header, ReadHeader(file));
  const TensorInfo& info = header.info;
  if (const uintmax_t held = file_bytes - file.tellg(); held != info.bytes()) {
    return Invalid("holds ", held, " bytes of data, but ", FormatInfo(info), " takes ",
                   info.bytes());
  }

  Tensor tensor = Tensor::Allocate(info);
  auto* data = tensor.mutable_data<char>();
  if (!file.read(data, static_cast<std::streamsize>(info.bytes()))) return Invalid("ends early");
  const size_t size = ElementSize(info.type);
  if (header.big_endian) {
    for (char* at = data; at != data + info.bytes(); at += size) std::reverse(at, at + size);
  }
  if (info.type == DataType::kBool) {
    std::transform(data, data + info.bytes(), data, [](char byte) { return byte != 0; });
  }
  if (!header.fortran_order) return tensor;
  Permutation reversed = IdentityPermutation(info.rank());
  std::ranges::reverse(reversed);
  Tensor plain = Tensor::Allocate(info);
  cpu::Transpose(data, Permute(info.shape, reversed), reversed, size, plain.mutable_data());
  return plain;
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path) {
  absl::StatusOr<Tensor> tensor = Read(path);
  if (!tensor.ok()) return WithContext(tensor.status(), path.string());
  return tensor;
}

absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& tensor) {
  std::string header = absl::StrCat("{'descr': '<", TypeCode(tensor.type()),
                                    "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : tensor.shape()) absl::StrAppend(&header, size, ",");
  header += ")}";
  // The format pads the header with spaces and a newline, so that the data starts aligned.
  constexpr int64_t kPrefixBytes = kMagic.size() + 4;
  header.resize(RoundUp(kPrefixBytes + std::ssize(header) + 1, 64) - kPrefixBytes, ' ');
  header.back() = '\n';

  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size())
       << static_cast<char>(header.size() >> 8) << header
       << std::string_view(tensor.data<char>(), tensor.bytes());
  file.close();
  return file ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot write " + path.string());
}

}  // namespace octavo
