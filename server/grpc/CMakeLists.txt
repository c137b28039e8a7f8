octavo_library(octavo_server_grpc octavo_server_api gRPC::grpc++ gRPC::grpc++_reflection)
