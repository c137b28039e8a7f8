find_package(OpenSSL REQUIRED)

octavo_library(octavo_server_operators octavo_server_transport octavo_protos)
target_link_libraries(octavo_server_operators PRIVATE OpenSSL::Crypto)

# Lowering runs once per program, so more optimization only costs build time.
file(GLOB lowering lower_*.cc)
set_source_files_properties(${lowering} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
