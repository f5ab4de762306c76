#include <inlay/passes/rewrite-inl.hpp>
#include <inlay/passes/rewriter-inl.hpp>
#include <inlay/passes/simplify-inl.hpp>
#include <inlay/passes/widen-inl.hpp>
