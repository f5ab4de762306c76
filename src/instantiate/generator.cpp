#include <inlay/detail/entry/generator-inl.hpp>
#include <inlay/detail/runtime/generator_state-inl.hpp>
