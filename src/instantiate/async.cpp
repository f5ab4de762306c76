#include <inlay/detail/async/scheduler-inl.hpp>
#include <inlay/detail/entry/async_run-inl.hpp>
