find_package(OpenSSL REQUIRED)

# Lowering runs once per program.
file(GLOB lowering CONFIGURE_DEPENDS lower_*.cc)
set_source_files_properties(${lowering} PROPERTIES COMPILE_OPTIONS "${OCTAVO_COLD}")

octavo_library(octavo_server_operators octavo_server_transport octavo_protos)
target_link_libraries(octavo_server_operators PRIVATE OpenSSL::Crypto)
octavo_use_precompiled(octavo_server_operators protobuf)
