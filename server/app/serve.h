#pragma once

#include "absl/status/status.h"
#include "server/app/serve_options.h"

namespace octavo {

// Serves until SIGTERM or SIGINT. Call it before the process has any other thread.
absl::Status Serve(ServeOptions options);

}  // namespace octavo
