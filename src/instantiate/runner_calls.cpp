#include <inlay/detail/binding/shared_state-inl.hpp>
#include <inlay/detail/entry/runner-inl.hpp>
