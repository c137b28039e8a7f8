# One target per folder: these helpers give each the same sources rule and flags.

add_library(octavo_defaults INTERFACE)
target_include_directories(octavo_defaults INTERFACE ${PROJECT_SOURCE_DIR})
# A contracted multiply-add rounds differently, so only the code may ask for one.
target_compile_options(octavo_defaults INTERFACE
  -ffp-contract=off -fno-math-errno
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -Wno-psabi)
target_link_libraries(octavo_defaults INTERFACE
  absl::check absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::log
  absl::status absl::status_macros absl::statusor absl::str_format absl::strings
  absl::synchronization)

# octavo_library(NAME [LIBRARY...]) builds the current folder's .cc files.
function(octavo_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC octavo_defaults ${ARGN})
endfunction()

# octavo_test(NAME [LIBRARY...]) builds the current folder's .cc files into one test program.
function(octavo_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  # Assertion macros are slow to optimize and gain nothing from it.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE octavo_test_support GTest::gtest_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()
