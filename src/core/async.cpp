#include <inlay/runtime/async_run-inl.hpp>
#include <inlay/runtime/scheduler-inl.hpp>
