octavo_test(float_ops_test)
