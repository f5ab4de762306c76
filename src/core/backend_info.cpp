#include <inlay/runtime/backend_info-inl.hpp>
