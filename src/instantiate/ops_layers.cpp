#include <inlay/detail/ops/algebra-inl.hpp>
#include <inlay/detail/ops/image-inl.hpp>
#include <inlay/detail/ops/noise-inl.hpp>
#include <inlay/detail/ops/products-inl.hpp>
#include <inlay/detail/ops/quantize-inl.hpp>
#include <inlay/detail/ops/recurrent-inl.hpp>
#include <inlay/detail/ops/sampling-inl.hpp>
#include <inlay/detail/ops/strided_copy-inl.hpp>
