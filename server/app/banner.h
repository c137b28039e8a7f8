#pragma once

#include <string>

#include "server/app/serve_options.h"
#include "server/core/repository.h"

namespace octavo {

struct Ports {
  Address grpc;
  Address http;
  Address metrics;
};

// The CPU, workers, models and ports, and a call to paste.
std::string FormatBanner(const ServeOptions& options, const Ports& ports,
                         const Repository::Models& models);

}  // namespace octavo
