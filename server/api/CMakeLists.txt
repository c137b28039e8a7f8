octavo_library(octavo_server_api octavo_server_core octavo_protos)

find_package(OpenSSL REQUIRED)
target_link_libraries(octavo_server_api PRIVATE OpenSSL::Crypto)
