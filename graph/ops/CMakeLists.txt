octavo_library(octavo_graph_ops octavo_graph octavo_kernels_onednn)
file(GLOB of_one_origin CONFIGURE_DEPENDS microsoft/*.cc tensorflow/*.cc)
target_sources(octavo_graph_ops PRIVATE ${of_one_origin})
