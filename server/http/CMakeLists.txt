find_package(ZLIB REQUIRED)

# Asio and Beast are all templates, and more optimization only costs build time.
set_source_files_properties(http_connection.cc http_server.cc
  PROPERTIES COMPILE_OPTIONS "${OCTAVO_COLD}")
octavo_library(octavo_server_http octavo_server_inference)
target_link_libraries(octavo_server_http PRIVATE ZLIB::ZLIB)
octavo_use_precompiled(octavo_server_http protobuf)
