#pragma once

#include <memory>

#include "src/opencl/products/tiles.hpp"

namespace inlay::detail::opencl {

/// The most capable core for `form` that the device claims, and that gave the portable core's answer when it
/// was first asked for. For a tensor form, `portable` means that there is none.
Core best_core(const std::shared_ptr<Context>& context, Form form);

/// The fastest form within what the options allow.
Form choose_form(const std::shared_ptr<Context>& context, bool allow_half, bool allow_tf32);

}  // namespace inlay::detail::opencl
