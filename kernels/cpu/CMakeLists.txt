# The largest of them, which would slow down each change to its group.
set_source_files_properties(float_tile.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Highway's own math would clash with the names of math-inl.h.
set_source_files_properties(sine.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
octavo_highway_library(octavo_kernels_cpu octavo_kernels VNNI vector_width.cc)
