#include <inlay/detail/generate/exact_halves-inl.hpp>
