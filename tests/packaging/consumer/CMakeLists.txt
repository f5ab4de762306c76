cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(inlay 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE inlay::inlay)

if(TARGET inlay::static)
  add_executable(static_consumer main.cpp)
  target_link_libraries(static_consumer PRIVATE inlay::static)
endif()
