find_package(nlohmann_json CONFIG REQUIRED)

octavo_library(octavo_server_remote octavo_server_tools Octavo::client)
target_link_libraries(octavo_server_remote PRIVATE nlohmann_json::nlohmann_json)
# Each command makes a few calls, and its headers are slow to optimize.
target_compile_options(octavo_server_remote PRIVATE ${OCTAVO_COLD})
octavo_use_precompiled(octavo_server_remote protobuf)
