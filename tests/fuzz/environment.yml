# Clang, for the asan preset. The libraries still come from the main environment.
name: octavo-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=22
  - compiler-rt=22
  - libgcc-devel_linux-64=14
  - libstdcxx-devel_linux-64=14
  - llvm-openmp
  - llvm-tools=22
