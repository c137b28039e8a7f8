octavo_test(plan_test)
