octavo_library(octavo_server_core octavo_graph_plan)
target_compile_definitions(octavo_server_core PRIVATE OCTAVO_VERSION="${PROJECT_VERSION}")
