find_package(nlohmann_json CONFIG REQUIRED)

octavo_library(octavo_server_tools octavo_server_inference octavo_graph_onnx)
target_link_libraries(octavo_server_tools PRIVATE nlohmann_json::nlohmann_json)
# Reports are written once, and the JSON library is slow to optimize.
set_source_files_properties(bench.cc explain.cc outputs.cc report.cc PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(json_tensors.cc PROPERTIES COMPILE_OPTIONS -O1)
