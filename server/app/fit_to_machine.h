#pragma once

#include "server/app/serve_options.h"

namespace octavo {

// Sets the process's limits on memory and open files, and lowers the options that they rule out.
void FitToMachine(ServeOptions& options);

}  // namespace octavo
