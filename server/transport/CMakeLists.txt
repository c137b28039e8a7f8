find_package(OpenSSL REQUIRED)
find_path(BOOST_HEADERS boost/beast/http.hpp REQUIRED)

# Asio is all templates, and more optimization only costs build time.
set_source_files_properties(byte_stream.cc listener.cc tls_contexts.cc
  PROPERTIES COMPILE_OPTIONS "${OCTAVO_COLD}")
octavo_library(octavo_server_transport octavo_server_core OpenSSL::SSL)
target_include_directories(octavo_server_transport SYSTEM PUBLIC ${BOOST_HEADERS})
