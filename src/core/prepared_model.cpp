#include <inlay/runtime/prepared_model-inl.hpp>
