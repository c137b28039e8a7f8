find_package(prometheus-cpp CONFIG REQUIRED)

octavo_library(octavo_server_metrics octavo_server_core)
target_link_libraries(octavo_server_metrics PRIVATE prometheus-cpp::core)
