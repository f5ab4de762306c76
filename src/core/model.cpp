#include <inlay/runtime/model-inl.hpp>
