#include <inlay/runtime/runtime-inl.hpp>
