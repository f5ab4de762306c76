#pragma once

#include <inlay/graph/evaluate-inl.hpp>
#include <inlay/ops/algebra-inl.hpp>
#include <inlay/ops/control-inl.hpp>
#include <inlay/ops/elementwise-inl.hpp>
#include <inlay/ops/functions-inl.hpp>
#include <inlay/ops/image-inl.hpp>
#include <inlay/ops/movement-inl.hpp>
#include <inlay/ops/numbers-inl.hpp>
#include <inlay/ops/products-inl.hpp>
#include <inlay/ops/quantize-inl.hpp>
#include <inlay/ops/recurrent-inl.hpp>
#include <inlay/ops/reduce-inl.hpp>
#include <inlay/ops/rules-inl.hpp>
#include <inlay/ops/sampling-inl.hpp>
#include <inlay/ops/selection-inl.hpp>
#include <inlay/ops/shapes-inl.hpp>
