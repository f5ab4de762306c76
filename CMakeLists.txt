# For FetchContent and add_subdirectory. Meson builds the static library, with this project's compiler and flags.
cmake_minimum_required(VERSION 3.20)
if(CMAKE_PROJECT_NAME AND NOT CMAKE_PROJECT_NAME STREQUAL inlay AND NOT CMAKE_CXX_COMPILER_LOADED)
  message(FATAL_ERROR "Inlay is built with your C++ compiler. Add CXX to the languages of your project().")
endif()
project(inlay CXX)

option(INLAY_OPENCL "Build the OpenCL back end" ON)
option(INLAY_XNNPACK "Let the CPU back end use XNNPACK, if it is installed" ON)
set(INLAY_MESON_OPTIONS "" CACHE STRING "More arguments for `meson setup`, as a list")
find_program(INLAY_MESON meson NO_CMAKE_FIND_ROOT_PATH)
if(NOT INLAY_MESON)
  message(FATAL_ERROR "Inlay is built with Meson and Ninja. Install them, for example with `pip install meson ninja`.")
endif()

find_package(Threads REQUIRED)
include(packaging/cmake/arguments.cmake)
include(packaging/cmake/setup.cmake)

add_library(inlay::header_only INTERFACE IMPORTED GLOBAL)
target_include_directories(inlay::header_only INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_compile_features(inlay::header_only INTERFACE cxx_std_20)
add_library(inlay::static STATIC IMPORTED GLOBAL)
set_target_properties(inlay::static PROPERTIES IMPORTED_LINK_INTERFACE_LANGUAGES CXX)
add_library(inlay::inlay ALIAS inlay::static)
add_library(inlay::executorch INTERFACE IMPORTED GLOBAL)
target_sources(inlay::executorch INTERFACE "${PROJECT_SOURCE_DIR}/src/hosts/executorch/backend.cpp")
target_link_libraries(inlay::executorch INTERFACE inlay::static)

# Each configuration has its own flags, and so its own build folder.
set(folder "${PROJECT_BINARY_DIR}/meson$<CONFIG>")
get_property(has_several GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(has_several)
  foreach(config IN LISTS CMAKE_CONFIGURATION_TYPES)
    inlay_set_up("${PROJECT_BINARY_DIR}/meson${config}" "${config}")
  endforeach()
else()
  inlay_set_up("${PROJECT_BINARY_DIR}/meson${CMAKE_BUILD_TYPE}" "${CMAKE_BUILD_TYPE}")
endif()

# What add_compile_options() and the like gave may hold generator expressions, so it is known only at build time.
get_directory_property(options COMPILE_OPTIONS)
get_directory_property(definitions COMPILE_DEFINITIONS)
file(GENERATE OUTPUT "${folder}.flags.cmake"
     CONTENT "set(options [==[${options}]==])\nset(definitions [==[${definitions}]==])\n"
     CONDITION $<COMPILE_LANGUAGE:CXX> TARGET inlay::static)
set(configure "${PROJECT_SOURCE_DIR}/packaging/cmake/configure.cmake")
add_custom_command(
  OUTPUT "${folder}.configured" DEPENDS "${folder}.flags.cmake" "${folder}.setup.cmake"
  COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${folder}" "-DMESON=${INLAY_MESON}" -P "${configure}"
  COMMENT "Giving Meson the flags for Inlay" VERBATIM)
add_custom_target(
  inlay_build DEPENDS "${folder}.configured" BYPRODUCTS "${folder}/libinlay.a"
  COMMAND "${INLAY_MESON}" compile -C "${folder}" ./inlay:static_library
  COMMENT "Building Inlay" USES_TERMINAL VERBATIM)
add_dependencies(inlay::static inlay_build)
