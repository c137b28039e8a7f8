# A project of its own: cmake -S . -B build -DOctavo_ROOT=WHERE_THE_SDK_IS_INSTALLED
cmake_minimum_required(VERSION 3.25)
project(Classify LANGUAGES C CXX)

find_package(Octavo 0.1 REQUIRED)

add_executable(classify main.cc)
target_link_libraries(classify PRIVATE Octavo::client)
