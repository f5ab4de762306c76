#include <inlay/detail/plan/planner-inl.hpp>
#include <inlay/detail/plan/shapes-inl.hpp>
