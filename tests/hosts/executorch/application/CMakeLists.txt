cmake_minimum_required(VERSION 3.28)
project(application CXX)

find_package(executorch REQUIRED)
find_package(inlay REQUIRED)
add_executable(application main.cpp)
target_link_libraries(application PRIVATE executorch::runtime inlay::executorch)
