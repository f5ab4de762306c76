#include <inlay/backend/delegate-inl.hpp>
