octavo_generator_library(octavo_generated_models octavo_generators octavo_graph_onnx)
target_link_libraries(octavo_generated_models PRIVATE
  ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
