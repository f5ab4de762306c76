#include <inlay/plan/planner-inl.hpp>
#include <inlay/plan/shapes-inl.hpp>
