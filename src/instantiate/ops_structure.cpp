#include <inlay/detail/infer/evaluate-inl.hpp>
#include <inlay/detail/ops/control-inl.hpp>
#include <inlay/detail/ops/custom-inl.hpp>
#include <inlay/detail/ops/movement-inl.hpp>
#include <inlay/detail/ops/rules-inl.hpp>
#include <inlay/detail/ops/selection-inl.hpp>
#include <inlay/detail/ops/shapes-inl.hpp>
