#include <inlay/detail/ops/elementwise-inl.hpp>
#include <inlay/detail/ops/functions-inl.hpp>
#include <inlay/detail/ops/numbers-inl.hpp>
#include <inlay/detail/ops/reduce-inl.hpp>
#include <inlay/detail/ops/strided_copy-inl.hpp>
