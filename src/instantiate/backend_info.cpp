#include <inlay/detail/choose/backend_info-inl.hpp>
