#include <inlay/runtime/auto_backend-inl.hpp>
