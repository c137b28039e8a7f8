find_package(OpenMP REQUIRED COMPONENTS CXX)

octavo_library(octavo_kernels)
target_link_libraries(octavo_kernels PRIVATE OpenMP::OpenMP_CXX)

add_subdirectory(reference)
add_subdirectory(cpu)
add_subdirectory(onednn)
