#pragma once

// Inlay without linking: build a graph in code and run it on the `reference` back end, or on one of your own.
// Include this before any other Inlay header, and do not link the same program with the library.

#if defined(INLAY_INLINE) && !defined(INLAY_HEADER_ONLY)
#error "include <inlay/header_only.hpp> before any other Inlay header"
#endif
#ifndef INLAY_HEADER_ONLY
#define INLAY_HEADER_ONLY
#endif

#include <inlay/builder.hpp>
#include <inlay/inlay.hpp>

// What follows is compiled under the application's warnings, and leaves fields at their defaults on purpose.
#if defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#endif

// <windows.h> makes macros of these words.
#pragma push_macro("far")
#pragma push_macro("max")
#pragma push_macro("min")
#pragma push_macro("near")
#pragma push_macro("small")
#undef far
#undef max
#undef min
#undef near
#undef small

#include <inlay/detail/async/scheduler-inl.hpp>
#include <inlay/detail/backend/delegate-inl.hpp>
#include <inlay/detail/backend/reference-inl.hpp>
#include <inlay/detail/backend/settings-inl.hpp>
#include <inlay/detail/binding/bindings-inl.hpp>
#include <inlay/detail/binding/carried_state-inl.hpp>
#include <inlay/detail/binding/randomness-inl.hpp>
#include <inlay/detail/binding/shared_state-inl.hpp>
#include <inlay/detail/choose/auto_backend-inl.hpp>
#include <inlay/detail/choose/backend_info-inl.hpp>
#include <inlay/detail/entry/async_run-inl.hpp>
#include <inlay/detail/entry/generator-inl.hpp>
#include <inlay/detail/entry/runner-inl.hpp>
#include <inlay/detail/entry/runtime-inl.hpp>
#include <inlay/detail/entry/signatures-inl.hpp>
#include <inlay/detail/entry/stored_models-inl.hpp>
#include <inlay/detail/exec/execution-inl.hpp>
#include <inlay/detail/exec/program_run-inl.hpp>
#include <inlay/detail/exec/stage_run-inl.hpp>
#include <inlay/detail/generate/exact_halves-inl.hpp>
#include <inlay/detail/generate/step_graph-inl.hpp>
#include <inlay/detail/infer/evaluate-inl.hpp>
#include <inlay/detail/infer/graph-inl.hpp>
#include <inlay/detail/infer/graph_builder-inl.hpp>
#include <inlay/detail/load/bare_services-inl.hpp>
#include <inlay/detail/load/prepared_model-inl.hpp>
#include <inlay/detail/memory/allocator-inl.hpp>
#include <inlay/detail/observe/bare_dump-inl.hpp>
#include <inlay/detail/ops/attention-inl.hpp>
#include <inlay/detail/ops/control-inl.hpp>
#include <inlay/detail/ops/custom-inl.hpp>
#include <inlay/detail/ops/elementwise-inl.hpp>
#include <inlay/detail/ops/functions-inl.hpp>
#include <inlay/detail/ops/image-inl.hpp>
#include <inlay/detail/ops/integers/arithmetic-inl.hpp>
#include <inlay/detail/ops/movement-inl.hpp>
#include <inlay/detail/ops/noise-inl.hpp>
#include <inlay/detail/ops/numbers-inl.hpp>
#include <inlay/detail/ops/products/algebra-inl.hpp>
#include <inlay/detail/ops/products/blocks-inl.hpp>
#include <inlay/detail/ops/products/experts-inl.hpp>
#include <inlay/detail/ops/products/linear_attention-inl.hpp>
#include <inlay/detail/ops/products/products-inl.hpp>
#include <inlay/detail/ops/products/trees-inl.hpp>
#include <inlay/detail/ops/quantize-inl.hpp>
#include <inlay/detail/ops/recurrent-inl.hpp>
#include <inlay/detail/ops/reduce-inl.hpp>
#include <inlay/detail/ops/rules-inl.hpp>
#include <inlay/detail/ops/sampling-inl.hpp>
#include <inlay/detail/ops/selection-inl.hpp>
#include <inlay/detail/ops/shapes-inl.hpp>
#include <inlay/detail/ops/strided_copy-inl.hpp>
#include <inlay/detail/partition/engine-inl.hpp>
#include <inlay/detail/partition/partitioner-inl.hpp>
#include <inlay/detail/partition/stages-inl.hpp>
#include <inlay/detail/passes/arctangent-inl.hpp>
#include <inlay/detail/passes/attention-inl.hpp>
#include <inlay/detail/passes/epilogue-inl.hpp>
#include <inlay/detail/passes/functions-inl.hpp>
#include <inlay/detail/passes/layout-inl.hpp>
#include <inlay/detail/passes/layout_reshape-inl.hpp>
#include <inlay/detail/passes/lookup-inl.hpp>
#include <inlay/detail/passes/normalization-inl.hpp>
#include <inlay/detail/passes/quantize-inl.hpp>
#include <inlay/detail/passes/rewrite-inl.hpp>
#include <inlay/detail/passes/rewriter-inl.hpp>
#include <inlay/detail/passes/simplify-inl.hpp>
#include <inlay/detail/passes/widen-inl.hpp>
#include <inlay/detail/plan/planner-inl.hpp>
#include <inlay/detail/plan/shapes-inl.hpp>
#include <inlay/detail/runtime/generator_state-inl.hpp>
#include <inlay/detail/runtime/model-inl.hpp>
#include <inlay/detail/runtime/model_run-inl.hpp>
#include <inlay/detail/runtime/runner_state-inl.hpp>
#include <inlay/detail/support/activity-inl.hpp>
#include <inlay/detail/support/result-inl.hpp>
#include <inlay/detail/support/text-inl.hpp>
#include <inlay/detail/tensor/data_type-inl.hpp>
#include <inlay/detail/tensor/layout-inl.hpp>
#include <inlay/detail/tensor/shape-inl.hpp>
#include <inlay/detail/tensor/tensor-inl.hpp>

#pragma pop_macro("far")
#pragma pop_macro("max")
#pragma pop_macro("min")
#pragma pop_macro("near")
#pragma pop_macro("small")

#if defined(__GNUC__)
#pragma GCC diagnostic pop
#endif
