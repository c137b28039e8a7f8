# Each header in precompiled/ is compiled once, for all the targets that ask for it.

# octavo_add_precompiled(HEADER [LIBRARY...]) compiles precompiled/HEADER.h.
function(octavo_add_precompiled header)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
  add_library(precompiled_${header} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(precompiled_${header} PRIVATE octavo_defaults ${ARGN})
  # A path in brackets stays relative, so checkouts share the compiler cache.
  target_precompile_headers(precompiled_${header} PRIVATE <cmake/precompiled/${header}.h>)
endfunction()

# octavo_use_precompiled(TARGET HEADER)
function(octavo_use_precompiled target header)
  # Clang refuses a header that was compiled at another level of optimization.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set_target_properties(${target} PROPERTIES PRECOMPILE_HEADERS_REUSE_FROM precompiled_${header})
  endif()
endfunction()
