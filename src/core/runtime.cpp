#include <inlay/runtime/model-inl.hpp>
#include <inlay/runtime/runner-inl.hpp>
#include <inlay/runtime/runtime-inl.hpp>
