#include <inlay/runtime/program_run-inl.hpp>
#include <inlay/runtime/stage_run-inl.hpp>
