# One target per folder: these helpers give each the same sources rule and flags.

include(cmake/Precompiled.cmake)
include(cmake/Unity.cmake)

add_library(octavo_defaults INTERFACE)
target_include_directories(octavo_defaults INTERFACE ${PROJECT_SOURCE_DIR})
# A contracted multiply-add rounds differently, so only the code may ask for one.
target_compile_options(octavo_defaults INTERFACE
  -ffp-contract=off -fno-math-errno
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -Wno-psabi
  # GCC takes the members of a unity group for headers.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# Leaves out the printing of <chrono>, which instantiates std::format in every file, for a second.
target_compile_definitions(octavo_defaults INTERFACE _GLIBCXX_CHRONO_IO_H)
target_link_libraries(octavo_defaults INTERFACE
  absl::check absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::log
  absl::status absl::status_macros absl::statusor absl::str_format absl::strings
  absl::synchronization)

octavo_add_precompiled(common)
octavo_add_precompiled(protobuf protobuf::libprotobuf)

# For code that is not hot, where more optimization only costs build time.
set(OCTAVO_COLD $<$<CONFIG:Release>:-O1>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # -O2 implies these flags, and a precompiled header fits only where they are the same.
  list(APPEND OCTAVO_COLD
    $<$<CONFIG:Release>:-munroll-only-small-loops> $<$<CONFIG:Release>:-mvzeroupper>)
endif()

# octavo_library(NAME [LIBRARY...] [SUBFOLDERS FOLDER...]) builds the current folder's .cc files.
function(octavo_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" SUBFOLDERS)
  list(TRANSFORM arg_SUBFOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS *.cc ${arg_SUBFOLDERS})
  add_library(${name} STATIC)
  octavo_unity_sources(${name} ${sources})
  octavo_use_precompiled(${name} common)
  target_link_libraries(${name} PUBLIC octavo_defaults ${arg_UNPARSED_ARGUMENTS})
endfunction()

# octavo_highway_library(NAME [LIBRARY...] [VNNI FILE...]) is octavo_library for vector loops.
# Each is compiled for the SSE2 baseline, AVX2 and AVX-512, and picked at run time. The VNNI files
# are also compiled for AVX-512 with VNNI and VBMI, which Highway calls AVX3_DL.
function(octavo_highway_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" VNNI)
  set(targets "HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_EMU128|HWY_SCALAR")
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  set_property(SOURCE ${sources} PROPERTY COMPILE_OPTIONS "-DHWY_DISABLED_TARGETS=(~(${targets}))")
  set_property(SOURCE ${arg_VNNI}
    PROPERTY COMPILE_OPTIONS "-DHWY_DISABLED_TARGETS=(~(${targets}|HWY_AVX3_DL))")
  octavo_library(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE hwy::hwy)
  # After a header that was precompiled at -O2, GCC leaves plain loops in Highway's targets scalar.
  set_target_properties(${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  # GCC would otherwise inline less in a group than in a file of its own.
  target_compile_options(${name} PRIVATE
    -O3 $<$<CXX_COMPILER_ID:GNU>:--param=large-unit-insns=1000000>)
endfunction()

# octavo_test(NAME [LIBRARY...]) builds the current folder's .cc files into one test program.
function(octavo_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  octavo_use_precompiled(${name} gtest)
  target_link_libraries(${name} PRIVATE octavo_test_support GTest::gtest_main ${ARGN})
  # Assertion macros are slow to optimize and gain nothing from it.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()
