cmake_minimum_required(VERSION 3.16)
project(c_consumer C)

find_package(inlay 0.1 REQUIRED)
add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE inlay::inlay)
