name: octavo
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx_linux-64=14
  - cmake>=3.28
  - ninja
  - ccache
  - patchelf
  # Libraries
  - onednn=3.13.4=omp*
  - libgrpc=1.83.1
  - libprotobuf=7.35.1
  - libabseil=20260526
  - prometheus-cpp=1.3.0
  - libonnx=1.22
  - libhwy=1.4
  - cli11=2.7
  - cpp-httplib=0.43
  - nlohmann_json
  - openssl
  - zlib
  # Tests
  - gtest=1.18
  - benchmark
  - grpcurl
  - curl
  - go-nocgo>=1.24
  - python=3.12
  - pip
  # Linters
  - clang-tools=22
  - clang-22  # Its built-in headers, which clang-tidy needs.
  - buf
  - shellcheck
