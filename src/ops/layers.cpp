#include <inlay/ops/algebra-inl.hpp>
#include <inlay/ops/image-inl.hpp>
#include <inlay/ops/noise-inl.hpp>
#include <inlay/ops/products-inl.hpp>
#include <inlay/ops/quantize-inl.hpp>
#include <inlay/ops/recurrent-inl.hpp>
#include <inlay/ops/sampling-inl.hpp>
