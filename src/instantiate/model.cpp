#include <inlay/detail/runtime/model-inl.hpp>
