# Both programs need a server, so tests/e2e runs them and CTest does not.
find_package(nlohmann_json CONFIG REQUIRED)
add_compile_options(-O0)

add_executable(cpp_sdk_test client_test.cc)
target_link_libraries(cpp_sdk_test PRIVATE Octavo::client octavo_defaults GTest::gtest_main)
octavo_use_precompiled(cpp_sdk_test gtest)

add_executable(cpp_sdk_replay replay.cc)
target_link_libraries(cpp_sdk_replay PRIVATE
  Octavo::client octavo_defaults nlohmann_json::nlohmann_json)
