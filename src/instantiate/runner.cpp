#include <inlay/detail/entry/runner-inl.hpp>
