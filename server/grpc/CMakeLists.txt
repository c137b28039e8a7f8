octavo_library(octavo_server_grpc
  octavo_server_inference octavo_server_operators gRPC::grpc++ gRPC::grpc++_reflection)
octavo_use_precompiled(octavo_server_grpc protobuf)
