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
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#include <inlay/activity-inl.hpp>
#include <inlay/backend/delegate-inl.hpp>
#include <inlay/backend/settings-inl.hpp>
#include <inlay/graph/graph-inl.hpp>
#include <inlay/graph/graph_builder-inl.hpp>
#include <inlay/memory/allocator-inl.hpp>
#include <inlay/ops/all-inl.hpp>
#include <inlay/partition/engine-inl.hpp>
#include <inlay/partition/partitioner-inl.hpp>
#include <inlay/partition/stages-inl.hpp>
#include <inlay/passes/arctangent-inl.hpp>
#include <inlay/passes/attention-inl.hpp>
#include <inlay/passes/epilogue-inl.hpp>
#include <inlay/passes/functions-inl.hpp>
#include <inlay/passes/layout-inl.hpp>
#include <inlay/passes/layout_reshape-inl.hpp>
#include <inlay/passes/lookup-inl.hpp>
#include <inlay/passes/normalization-inl.hpp>
#include <inlay/passes/quantize-inl.hpp>
#include <inlay/passes/rewrite-inl.hpp>
#include <inlay/passes/rewriter-inl.hpp>
#include <inlay/passes/simplify-inl.hpp>
#include <inlay/passes/widen-inl.hpp>
#include <inlay/plan/planner-inl.hpp>
#include <inlay/plan/shapes-inl.hpp>
#include <inlay/reference/backend-inl.hpp>
#include <inlay/result-inl.hpp>
#include <inlay/runtime/async_run-inl.hpp>
#include <inlay/runtime/auto_backend-inl.hpp>
#include <inlay/runtime/backend_info-inl.hpp>
#include <inlay/runtime/bare_dump-inl.hpp>
#include <inlay/runtime/bare_platform-inl.hpp>
#include <inlay/runtime/model-inl.hpp>
#include <inlay/runtime/model_run-inl.hpp>
#include <inlay/runtime/prepared_model-inl.hpp>
#include <inlay/runtime/program_run-inl.hpp>
#include <inlay/runtime/runner-inl.hpp>
#include <inlay/runtime/runtime-inl.hpp>
#include <inlay/runtime/scheduler-inl.hpp>
#include <inlay/runtime/stage_run-inl.hpp>
#include <inlay/runtime/stored_models-inl.hpp>
#include <inlay/support/text-inl.hpp>
#include <inlay/tensor/data_type-inl.hpp>
#include <inlay/tensor/layout-inl.hpp>
#include <inlay/tensor/shape-inl.hpp>
#include <inlay/tensor/tensor-inl.hpp>

#pragma GCC diagnostic pop
