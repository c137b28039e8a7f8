find_package(ZLIB REQUIRED)
find_path(BOOST_HEADERS boost/beast/http.hpp REQUIRED)

# Asio and Beast are all templates, and more optimization only costs build time.
set_source_files_properties(http_connection.cc http_server.cc http_stream.cc
  PROPERTIES COMPILE_OPTIONS "${OCTAVO_COLD}")
octavo_library(octavo_server_http octavo_server_inference)
target_include_directories(octavo_server_http SYSTEM PRIVATE ${BOOST_HEADERS})
find_package(OpenSSL REQUIRED)
target_link_libraries(octavo_server_http PRIVATE OpenSSL::SSL ZLIB::ZLIB)
octavo_use_precompiled(octavo_server_http protobuf)
