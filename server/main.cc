#include "server/cli/command_line.h"

int main(int argc, char** argv) { return octavo::RunCommandLine(argc, argv); }
