name: octavo
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx_linux-64=14
  - sysroot_linux-64<=2.34  # The oldest glibc on which the tarball runs.
  - cmake>=3.28
  - ninja
  - ccache
  - patchelf
  - rust=1.96
  - python=3.12
  # Libraries
  - onednn=3.13.4=omp*
  - libgrpc=1.83.1
  - libprotobuf=7.35.1
  - libabseil=20260526
  - prometheus-cpp=1.3.0
  - libonnx=1.22
  - libhwy=1.4
  - cli11=2.7
  - libboost-headers=1.91
  - nlohmann_json
  - simdjson=4
  - openssl
  - zlib
  # Tests. The Dockerfile installs only what is above this line.
  - gtest=1.18
  - benchmark
  - grpcurl
  - curl
  - go-nocgo>=1.24
  - pip
  - setuptools
  # Linters
  - clang-tools=22
  - clang-22  # Its built-in headers, which clang-tidy needs.
  - buf
  - shellcheck
