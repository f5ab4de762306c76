#include <inlay/detail/binding/bindings-inl.hpp>
#include <inlay/detail/runtime/runner_state-inl.hpp>
