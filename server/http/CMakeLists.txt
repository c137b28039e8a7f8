find_package(httplib CONFIG REQUIRED)

octavo_library(octavo_server_http octavo_server_api)
target_link_libraries(octavo_server_http PRIVATE httplib::httplib)
# The library is one large header, and serves only probes and scrapes.
set_source_files_properties(http_server.cc PROPERTIES COMPILE_OPTIONS -O0)
