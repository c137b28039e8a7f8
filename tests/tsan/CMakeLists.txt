# Other builds only keep it compiling. It is not instrumented itself.
add_library(abseil_mutex_for_tsan OBJECT abseil_mutex.cc)
target_link_libraries(abseil_mutex_for_tsan PRIVATE octavo_defaults)
# Abseil then leaves Mutex::Dtor undefined, as it does for instrumented code.
target_compile_options(abseil_mutex_for_tsan PRIVATE -UNDEBUG)

if(OCTAVO_TSAN)
  # Only the code that threads share is instrumented. The operators and their kernels are compiled
  # as for the release, so the compiler cache has them. Without the macro, Abseil keeps its ABI.
  foreach(target octavo_kernels octavo_graph octavo_graph_plan octavo_server_core server_core_test)
    target_compile_options(${target} PRIVATE -g1 -fsanitize=thread -U__SANITIZE_THREAD__)
    set_target_properties(${target} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endforeach()
  target_link_libraries(server_core_test PRIVATE abseil_mutex_for_tsan ${CMAKE_DL_LIBS})
  target_link_options(server_core_test PRIVATE -fsanitize=thread)
endif()
