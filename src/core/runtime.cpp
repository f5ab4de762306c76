#include <inlay/runtime/runtime-inl.hpp>
#include <inlay/runtime/stored_models-inl.hpp>
