// NumPy's .npy files.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "kernels/tensor.h"

namespace octavo {

// Takes any version of the format, either byte order, and Fortran order. Errors name the file.
absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path);

absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace octavo
