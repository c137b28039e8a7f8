find_package(httplib CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

# The library is one large header, and more optimization only costs build time.
set_source_files_properties(http_server.cc PROPERTIES COMPILE_OPTIONS "${OCTAVO_COLD}")
octavo_library(octavo_server_http octavo_server_inference)
target_link_libraries(octavo_server_http PRIVATE httplib::httplib ZLIB::ZLIB)
target_compile_definitions(octavo_server_http PRIVATE
  CPPHTTPLIB_ZLIB_SUPPORT
  # With the default of 5, a burst of connections waits a second for TCP to try again.
  CPPHTTPLIB_LISTEN_BACKLOG=4096
  CPPHTTPLIB_RECV_BUFSIZ=65536UL
  # How often an idle connection looks whether the server has stopped.
  CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND=100000)
octavo_use_precompiled(octavo_server_http protobuf)
