find_package(benchmark CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(kernel_bench ${sources})
target_link_libraries(kernel_bench PRIVATE octavo_kernels_product benchmark::benchmark)
