find_package(hwy CONFIG REQUIRED)

octavo_library(octavo_kernels_cpu octavo_kernels)
target_link_libraries(octavo_kernels_cpu PRIVATE hwy::hwy)
# Each vector loop is compiled for the SSE2 baseline, AVX2 and AVX-512, and picked at run time.
target_compile_definitions(octavo_kernels_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_EMU128|HWY_SCALAR))")
target_compile_options(octavo_kernels_cpu PRIVATE -O3)
