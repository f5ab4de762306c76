#include <inlay/passes/arctangent-inl.hpp>
#include <inlay/passes/attention-inl.hpp>
#include <inlay/passes/functions-inl.hpp>
#include <inlay/passes/lookup-inl.hpp>
#include <inlay/passes/normalization-inl.hpp>
