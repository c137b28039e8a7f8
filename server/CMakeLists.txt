add_subdirectory(core)
add_subdirectory(api)
add_subdirectory(grpc)
add_subdirectory(cli)

add_executable(octavo main.cc)
target_link_libraries(octavo PRIVATE octavo_server_cli)
set_target_properties(octavo PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
