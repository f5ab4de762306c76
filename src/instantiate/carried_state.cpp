#include <inlay/detail/binding/carried_state-inl.hpp>
#include <inlay/detail/binding/randomness-inl.hpp>
#include <inlay/detail/exec/execution-inl.hpp>
