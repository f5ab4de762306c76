# Runs at build time, and adds the parent folder's options and definitions to the flags of the build in FOLDER.
cmake_minimum_required(VERSION 3.20)
include("${CMAKE_CURRENT_LIST_DIR}/arguments.cmake")
include("${FOLDER}.setup.cmake")
include("${FOLDER}.flags.cmake")

foreach(option IN LISTS options)
  if(option MATCHES "^SHELL:(.*)")
    separate_arguments(option NATIVE_COMMAND "${CMAKE_MATCH_1}")
  endif()
  list(APPEND flags ${option})
endforeach()
list(FILTER definitions EXCLUDE REGEX "^$")
list(TRANSFORM definitions PREPEND -D)

inlay_flags_option(flags_option ${flags} ${definitions})
execute_process(COMMAND "${MESON}" configure "${FOLDER}" "${flags_option}" COMMAND_ERROR_IS_FATAL ANY)
file(TOUCH "${FOLDER}.configured")
