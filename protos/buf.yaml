version: v2
lint:
  use:
    - STANDARD
  # Stock clients fix the names in these two protocols.
  ignore_only:
    ENUM_VALUE_PREFIX: [grpc, inference]
    ENUM_ZERO_VALUE_SUFFIX: [grpc, inference]
    PACKAGE_VERSION_SUFFIX: [inference]
    RPC_REQUEST_RESPONSE_UNIQUE: [grpc, inference]
    RPC_REQUEST_STANDARD_NAME: [grpc, inference]
    RPC_RESPONSE_STANDARD_NAME: [grpc]
    SERVICE_SUFFIX: [grpc]
breaking:
  use:
    - FILE
