#include <inlay/detail/passes/rewrite-inl.hpp>
#include <inlay/detail/passes/rewriter-inl.hpp>
#include <inlay/detail/passes/simplify-inl.hpp>
#include <inlay/detail/passes/widen-inl.hpp>
