#include <inlay/graph/evaluate-inl.hpp>
#include <inlay/ops/control-inl.hpp>
#include <inlay/ops/custom-inl.hpp>
#include <inlay/ops/movement-inl.hpp>
#include <inlay/ops/rules-inl.hpp>
#include <inlay/ops/selection-inl.hpp>
#include <inlay/ops/shapes-inl.hpp>
