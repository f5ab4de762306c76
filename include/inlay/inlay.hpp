#pragma once

// Everything needed to load and run a model. Add <inlay/builder.hpp> to build graphs in code, and
// <inlay/backend/backend.hpp> to write a back end.

#include <inlay/detail/support/config.hpp>  // First, so that an old language level gets a plain message.

#include <inlay/detail/api/observer.hpp>
#include <inlay/detail/api/options.hpp>
#include <inlay/detail/api/runtime.hpp>
#include <inlay/detail/support/activity.hpp>
#include <inlay/detail/support/log_sink.hpp>
#include <inlay/detail/support/version.hpp>
#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/result.hpp>
