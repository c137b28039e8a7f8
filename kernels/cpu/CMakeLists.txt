octavo_highway_library(octavo_kernels_cpu octavo_kernels
  VNNI depthwise_dots.cc dot_product.cc sparse_row.cc vector_width.cc)
