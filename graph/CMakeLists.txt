octavo_library(octavo_graph octavo_kernels)

add_subdirectory(ops)
add_subdirectory(passes)
add_subdirectory(plan)
add_subdirectory(onnx)
