octavo_library(octavo_graph octavo_kernels)

add_subdirectory(ops)
