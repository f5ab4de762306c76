#include <inlay/runtime/model_run-inl.hpp>
