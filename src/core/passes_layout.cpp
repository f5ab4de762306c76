#include <inlay/passes/epilogue-inl.hpp>
#include <inlay/passes/layout-inl.hpp>
#include <inlay/passes/layout_reshape-inl.hpp>
#include <inlay/passes/quantize-inl.hpp>
