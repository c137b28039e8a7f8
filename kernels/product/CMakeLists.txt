file(GLOB vnni_kernels CONFIGURE_DEPENDS *_vnni.cc)
octavo_highway_library(octavo_kernels_product
  octavo_kernels_cpu octavo_kernels_onednn octavo_kernels_reference VNNI ${vnni_kernels})
