#include <inlay/detail/backend/delegate-inl.hpp>
