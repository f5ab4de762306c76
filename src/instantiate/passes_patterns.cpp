#include <inlay/detail/passes/arctangent-inl.hpp>
#include <inlay/detail/passes/attention-inl.hpp>
#include <inlay/detail/passes/functions-inl.hpp>
#include <inlay/detail/passes/lookup-inl.hpp>
#include <inlay/detail/passes/normalization-inl.hpp>
