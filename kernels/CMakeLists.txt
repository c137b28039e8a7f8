find_package(OpenMP REQUIRED COMPONENTS CXX)

octavo_library(octavo_kernels)
target_link_libraries(octavo_kernels PRIVATE OpenMP::OpenMP_CXX)
# OpenMP's flag does not fit the precompiled header.
set_target_properties(octavo_kernels PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

add_subdirectory(reference)
add_subdirectory(cpu)
add_subdirectory(low_bit)
add_subdirectory(onednn)
add_subdirectory(product)
