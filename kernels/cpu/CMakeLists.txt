find_package(hwy CONFIG REQUIRED)

octavo_library(octavo_kernels_cpu octavo_kernels)
target_link_libraries(octavo_kernels_cpu PRIVATE hwy::hwy)
# Each vector loop is compiled for the SSE2 baseline, AVX2 and AVX-512, and picked at run time.
# The VNNI kernels are also compiled for AVX-512 with VNNI and VBMI, which Highway calls AVX3_DL.
set(targets "HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_EMU128|HWY_SCALAR")
get_target_property(sources octavo_kernels_cpu SOURCES)
set_source_files_properties(${sources} PROPERTIES
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(${targets}))")
set_source_files_properties(depthwise_dots.cc dot_product.cc sparse_row.cc PROPERTIES
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(${targets}|HWY_AVX3_DL))")
target_compile_options(octavo_kernels_cpu PRIVATE -O3)
