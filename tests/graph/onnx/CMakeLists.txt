octavo_test(onnx_test octavo_graph_onnx ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
target_compile_definitions(onnx_test PRIVATE OCTAVO_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
