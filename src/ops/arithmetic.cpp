#include <inlay/ops/elementwise-inl.hpp>
#include <inlay/ops/functions-inl.hpp>
#include <inlay/ops/numbers-inl.hpp>
#include <inlay/ops/reduce-inl.hpp>
