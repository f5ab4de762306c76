#include <inlay/detail/load/prepared_model-inl.hpp>
