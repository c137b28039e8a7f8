#include "graph/onnx/external_data.h"

#include <openssl/evp.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "graph/onnx/data_folders.h"
#include "kernels/errors.h"

namespace octavo::onnx_import {
namespace {

namespace fs = std::filesystem;

std::string Sha1Of(const fs::path& path, uint64_t offset, uint64_t bytes) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free);
  EVP_DigestInit(digest.get(), EVP_sha1());
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  for (std::string block(size_t{256} << 10, '\0'); file && bytes > 0; bytes -= file.gcount()) {
    file.read(block.data(), static_cast<std::streamsize>(std::min<uint64_t>(block.size(), bytes)));
    EVP_DigestUpdate(digest.get(), block.data(), file.gcount());
  }
  std::string sum(EVP_MD_get_size(EVP_sha1()), '\0');
  EVP_DigestFinal(digest.get(), reinterpret_cast<unsigned char*>(sum.data()), nullptr);
  return absl::BytesToHexString(sum);
}

}  // namespace

absl::StatusOr<Tensor> ExternalData::Read(const ExternalRange& range, const TensorInfo& info) {
  absl::StatusOr<Tensor> tensor;
  try {
    tensor = ReadRange(range, info);
  } catch (const fs::filesystem_error& error) {
    tensor = Invalid(error.code().message());
  }
  if (tensor.ok()) return tensor;
  return WithContext(tensor.status(), absl::StrCat("external data '", range.location, "'"));
}

absl::StatusOr<fs::path> ExternalData::Resolve(const std::string& location) const {
  if (model_.empty()) return Invalid("a model that is not in a file cannot have any");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string::npos) {
    return Invalid("the location must be a relative path inside the model's folder");
  }
  fs::path file = model_.parent_path() / relative;
  if (before_reading_) {
    ABSL_RETURN_IF_ERROR(before_reading_(file));
  }
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (error) return Invalid(error.message());
  if (!BelongsToModel(file, model_)) {
    return Invalid("it links to a file outside the model's folder");
  }
  if (!fs::is_regular_file(status)) return Invalid("it is not a regular file");
  return file;
}

absl::StatusOr<Tensor> ExternalData::ReadRange(const ExternalRange& range, const TensorInfo& info) {
  ABSL_ASSIGN_OR_RETURN(const fs::path path, Resolve(range.location));
  const uint64_t bytes = info.bytes();
  // Some writers put a length of zero for "as long as the tensor".
  if (range.length.value_or(0) != 0 && range.length != bytes) {
    return Invalid("the length is ", *range.length, " but ", FormatInfo(info), " takes ", bytes,
                   " bytes");
  }
  struct stat state{};
  if (stat(path.c_str(), &state) != 0) return Invalid("it cannot be read");
  const uint64_t size = state.st_size;
  if (range.offset > size || bytes > size - range.offset) {
    return Invalid(bytes, " bytes at offset ", range.offset, " lie past its end, at ", size);
  }

  File& file = files_[{state.st_dev, state.st_ino}];
  if (!range.checksum.empty()) {
    if (!file.sha1) file.sha1 = Sha1Of(path, 0, size);
    // ONNX defines it for the file, but that of the tensor's own bytes proves as much.
    if (!absl::EqualsIgnoreCase(range.checksum, *file.sha1) &&
        !absl::EqualsIgnoreCase(range.checksum, Sha1Of(path, range.offset, bytes))) {
      return Invalid("its SHA-1 is ", *file.sha1, ", but the model's checksum is ", range.checksum);
    }
  }
  const std::tuple key(range.offset, info.type, info.count());
  if (const auto known = file.tensors.find(key); known != file.tensors.end()) {
    return known->second.Reshaped(info.shape);
  }
  // Otherwise a small model could fill memory with copies of one file.
  if (bytes > size - std::min(file.bytes_read, size)) return Invalid("its tensors overlap");
  file.bytes_read += bytes;

  Tensor tensor = Tensor::Allocate(info);
  std::ifstream stream(path, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(range.offset));
  if (!stream.read(tensor.mutable_data<char>(), static_cast<std::streamsize>(bytes))) {
    return Invalid("it cannot be read");
  }
  return file.tensors[key] = tensor;
}

}  // namespace octavo::onnx_import
