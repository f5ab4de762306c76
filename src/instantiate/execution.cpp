#include <inlay/detail/exec/program_run-inl.hpp>
#include <inlay/detail/exec/stage_run-inl.hpp>
