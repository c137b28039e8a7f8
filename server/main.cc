#include <unistd.h>

#include <cstdlib>

#include "server/cli/command_line.h"

namespace {

// With any of these, OpenMP binds the first thread to one CPU as its library loads, and then each
// worker to the same one. Use taskset or a cpuset to choose CPUs.
void ForgetThreadBinding(int /*count*/, char** /*arguments*/, char** variables) {
  environ = variables;
  for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}) {
    unsetenv(name);
  }
}

// Nothing else runs before the constructors of shared libraries.
[[gnu::section(".preinit_array"), gnu::used]] constexpr auto* kBeforeLibraries =
    ForgetThreadBinding;

}  // namespace

int main(int argc, char** argv) { return octavo::RunCommandLine(argc, argv); }
