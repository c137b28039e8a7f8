find_package(nlohmann_json CONFIG REQUIRED)

octavo_library(octavo_server_tools octavo_server_inference octavo_graph_onnx)
target_link_libraries(octavo_server_tools PRIVATE nlohmann_json::nlohmann_json)
# Reports are written once, and the JSON library is slow to optimize.
target_compile_options(octavo_server_tools PRIVATE ${OCTAVO_COLD})
octavo_use_precompiled(octavo_server_tools protobuf)
