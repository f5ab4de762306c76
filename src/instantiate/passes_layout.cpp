#include <inlay/detail/passes/epilogue-inl.hpp>
#include <inlay/detail/passes/layout-inl.hpp>
#include <inlay/detail/passes/layout_reshape-inl.hpp>
#include <inlay/detail/passes/quantize-inl.hpp>
