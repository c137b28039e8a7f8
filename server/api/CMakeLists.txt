find_package(simdjson CONFIG REQUIRED)
octavo_library(octavo_server_api octavo_server_core octavo_protos simdjson::simdjson)

find_package(OpenSSL REQUIRED)
target_link_libraries(octavo_server_api PRIVATE OpenSSL::Crypto)

# Lowering runs once per program, so more optimization only costs build time.
file(GLOB lowering lower_*.cc)
set_source_files_properties(${lowering} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
