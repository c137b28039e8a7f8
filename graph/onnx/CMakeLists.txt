find_package(ONNX CONFIG REQUIRED GLOBAL)

octavo_library(octavo_graph_onnx octavo_graph_ops)
target_link_libraries(octavo_graph_onnx PRIVATE
  ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf utf8_range::utf8_validity)
octavo_use_precompiled(octavo_graph_onnx protobuf)
find_package(OpenSSL REQUIRED)
target_link_libraries(octavo_graph_onnx PRIVATE OpenSSL::Crypto)
