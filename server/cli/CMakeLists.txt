find_package(CLI11 CONFIG REQUIRED)

octavo_library(octavo_server_cli octavo_server_app octavo_server_remote)
target_link_libraries(octavo_server_cli PRIVATE CLI11::CLI11 absl::log_globals absl::log_initialize absl::time)
# CLI11's functions are compiled once, in cli11.cc, where speed does not matter.
target_compile_definitions(octavo_server_cli PRIVATE CLI11_COMPILE)
set_source_files_properties(cli11.cc PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(client_commands.cc model_tools.cc tool_flags.cc PROPERTIES COMPILE_OPTIONS -O0)
