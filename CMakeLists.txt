cmake_minimum_required(VERSION 3.25)
project(Octavo VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
option(OCTAVO_BUILD_TESTS "Build the tests and the kernel benchmarks" ON)
option(OCTAVO_FUZZ "Link the fuzz targets with libFuzzer" OFF)

find_package(absl CONFIG REQUIRED)
include(cmake/Targets.cmake)

add_subdirectory(kernels)
add_subdirectory(graph)
add_subdirectory(protos)
add_subdirectory(client/cpp)
add_subdirectory(server)

if(OCTAVO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
