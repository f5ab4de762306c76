#include <inlay/detail/entry/runtime-inl.hpp>
