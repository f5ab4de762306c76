#include <inlay/detail/choose/auto_backend-inl.hpp>
