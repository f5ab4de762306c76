#include <inlay/detail/entry/runtime-inl.hpp>
#include <inlay/detail/entry/signatures-inl.hpp>
#include <inlay/detail/entry/stored_models-inl.hpp>
