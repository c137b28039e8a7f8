find_package(nlohmann_json CONFIG REQUIRED)

octavo_library(octavo_server_core octavo_graph_plan)
target_link_libraries(octavo_server_core PRIVATE
  absl::log_globals absl::log_sink_registry absl::time nlohmann_json::nlohmann_json)
target_compile_definitions(octavo_server_core PRIVATE OCTAVO_VERSION="${PROJECT_VERSION}")
