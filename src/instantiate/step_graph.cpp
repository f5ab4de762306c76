#include <inlay/detail/generate/step_graph-inl.hpp>
