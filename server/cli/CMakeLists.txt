find_package(CLI11 CONFIG REQUIRED)

octavo_library(octavo_server_cli octavo_server_app octavo_server_remote)
target_link_libraries(octavo_server_cli PRIVATE CLI11::CLI11 absl::log_globals absl::log_initialize absl::time)
# CLI11's functions are compiled once, in cli11.cc.
target_compile_definitions(octavo_server_cli PRIVATE CLI11_COMPILE)
target_compile_options(octavo_server_cli PRIVATE ${OCTAVO_COLD})
