find_package(simdjson CONFIG REQUIRED)

octavo_library(octavo_server_inference octavo_server_transport octavo_protos simdjson::simdjson)
