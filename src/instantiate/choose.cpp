#include <inlay/detail/choose/auto_backend-inl.hpp>
#include <inlay/detail/choose/backend_info-inl.hpp>
