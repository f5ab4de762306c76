#include <inlay/detail/choose/auto_backend-inl.hpp>
#include <inlay/detail/entry/runtime-inl.hpp>
