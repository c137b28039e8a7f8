octavo_test(integer_kernels_test)

# The cap freezes on first use, so each needs a process. One above the CPU's own has no effect.
foreach(isa SSE41 AVX2 AVX2_VNNI AVX512_CORE AVX512_CORE_VNNI)
  add_test(NAME integer_kernels_test_${isa} COMMAND integer_kernels_test --gtest_brief=1)
  set_tests_properties(integer_kernels_test_${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
endforeach()
