#include <inlay/detail/binding/bindings-inl.hpp>
#include <inlay/detail/binding/carried_state-inl.hpp>
#include <inlay/detail/binding/randomness-inl.hpp>
#include <inlay/detail/binding/shared_state-inl.hpp>
#include <inlay/detail/entry/runner-inl.hpp>
#include <inlay/detail/exec/execution-inl.hpp>
#include <inlay/detail/runtime/runner_state-inl.hpp>
