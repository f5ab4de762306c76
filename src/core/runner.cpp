#include <inlay/runtime/runner-inl.hpp>
