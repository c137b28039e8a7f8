// Gathers everything that keeps a model from loading into one error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace octavo::onnx_import {

bool IsUtf8(std::string_view text);

// Text from a model file, made safe for logs and replies: valid UTF-8 on one line, and not too
// long.
std::string Printable(std::string_view text);

// "input 'image'"
std::string Label(std::string_view kind, std::string_view name);

class Problems {
 public:
  // Does nothing if `status` is OK.
  void Add(std::string_view place, const absl::Status& status);

  // "Foo 'a', Foo 'b': operator Foo is not supported; Conv 'c': ...", and what to do next.
  absl::Status ToStatus() const;

 private:
  struct Problem {
    std::string reason;
    // The first few, of `count`.
    std::vector<std::string> places;
    size_t count = 1;
  };

  std::vector<Problem> problems_;
  size_t unlisted_ = 0;
  bool unsupported_ = false;
};

}  // namespace octavo::onnx_import
