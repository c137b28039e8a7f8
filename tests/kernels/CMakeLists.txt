octavo_test(integer_kernels_test)

# The cap freezes on first use, so each needs a process. One that the CPU lacks is skipped.
foreach(isa SSE41 AVX2 AVX2_VNNI AVX512_CORE AVX512_CORE_VNNI)
  add_test(NAME integer_kernels_test_${isa} COMMAND integer_kernels_test --gtest_brief=1)
  set_tests_properties(integer_kernels_test_${isa} PROPERTIES
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa} SKIP_REGULAR_EXPRESSION "This CPU lacks the cap")
endforeach()
