# The largest of them, which would slow down each change to its group.
set_source_files_properties(gemm_u8s8_acc16.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
file(GLOB vnni_kernels CONFIGURE_DEPENDS *_vnni.cc)
octavo_highway_library(octavo_kernels_product
  octavo_kernels_cpu octavo_kernels_onednn octavo_kernels_reference VNNI ${vnni_kernels}
  gemv_u8s8_sparse.cc)
