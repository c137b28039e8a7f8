# A fuzzer should steer by the product's branches alone. Tracing these would also slow it.
function(octavo_generator_library name)
  octavo_library(${name} ${ARGN})
  target_compile_options(${name} PRIVATE
    ${OCTAVO_COLD} $<$<BOOL:${OCTAVO_FUZZ}>:-fno-sanitize=fuzzer-no-link>)
endfunction()

octavo_generator_library(octavo_generators octavo_graph_plan)
