find_package(GTest CONFIG REQUIRED)
octavo_add_precompiled(gtest GTest::gmock)
target_compile_options(precompiled_gtest PRIVATE -O0)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
