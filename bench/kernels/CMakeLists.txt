find_package(benchmark CONFIG REQUIRED)
find_package(dnnl CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(kernel_bench ${sources})
target_link_libraries(kernel_bench PRIVATE octavo_kernels_onednn DNNL::dnnl benchmark::benchmark)
