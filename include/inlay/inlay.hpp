#pragma once

// Everything needed to load and run a model. Add <inlay/builder.hpp> to build graphs in code, and
// <inlay/backend/backend.hpp> to write a back end.

#include <inlay/support/config.hpp>  // First, so that an old language level gets a plain message.

#include <inlay/activity.hpp>
#include <inlay/log.hpp>
#include <inlay/observer.hpp>
#include <inlay/options.hpp>
#include <inlay/result.hpp>
#include <inlay/runtime/runtime.hpp>
#include <inlay/tensor/tensor.hpp>
#include <inlay/version.hpp>
