# Include the results by their path under this folder: "inference/inference.grpc.pb.h".
find_package(gRPC CONFIG REQUIRED GLOBAL)

file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
set(generated "")
foreach(proto IN LISTS protos)
  string(REGEX REPLACE "[.]proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${proto})
  set(outputs ${stem}.pb.h ${stem}.pb.cc)
  set(grpc_options "")
  # gRPC itself serves health checks, and needs only their descriptors, for reflection.
  file(STRINGS ${proto} services REGEX "^service ")
  if(services AND NOT proto MATCHES "^grpc/")
    list(APPEND outputs ${stem}.grpc.pb.h ${stem}.grpc.pb.cc)
    set(grpc_options --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${grpc_options} ${proto}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${protos}
    COMMENT "Generating C++ from ${proto}"
    VERBATIM)
  list(APPEND generated ${outputs})
endforeach()

add_library(octavo_protos STATIC ${generated})
target_include_directories(octavo_protos SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(octavo_protos PUBLIC protobuf::libprotobuf gRPC::grpc++
  PRIVATE $<BUILD_INTERFACE:octavo_defaults>)
octavo_use_precompiled(octavo_protos protobuf)
# The hot loops of parsing are in libprotobuf, so more optimization here only costs build time.
target_compile_options(octavo_protos PRIVATE ${OCTAVO_COLD})
