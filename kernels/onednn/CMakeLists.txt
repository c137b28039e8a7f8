find_package(dnnl CONFIG REQUIRED)

octavo_library(octavo_kernels_onednn octavo_kernels_cpu)
target_link_libraries(octavo_kernels_onednn PRIVATE DNNL::dnnl)
