octavo_library(octavo_test_support octavo_graph_plan GTest::gmock)
