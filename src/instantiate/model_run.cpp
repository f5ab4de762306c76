#include <inlay/detail/runtime/model_run-inl.hpp>
