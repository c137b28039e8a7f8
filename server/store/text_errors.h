#pragma once

#include <google/protobuf/io/tokenizer.h>

#include <string_view>

#include "kernels/errors.h"

namespace octavo {

// Keeps the first error that protobuf finds in a text.
struct TextErrors : google::protobuf::io::ErrorCollector {
  void RecordError(int line, google::protobuf::io::ColumnNumber, std::string_view text) override {
    status.Update(Invalid("line ", line + 1, ": ", text));
  }

  absl::Status status;
};

}  // namespace octavo
