#pragma once

#include "src/backends/opencl/gemm/tiles.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// The most capable core for `form` that the device claims, and that gave the portable core's answer when it
/// was first asked for. For a form that is not portable, the portable core means that there is none.
const Core& best_core(const Setup& setup, Form form);
/// The trial that best_core leaves until a tile of the core is wanted.
Status try_late_core(const std::shared_ptr<Context>& context, Form form, const Core& core);

/// The fastest form within what the options allow.
Form choose_form(const Setup& setup, bool allow_half);
/// The same for bytes, if the device has a core for them.
std::optional<Form> choose_integer_form(const Setup& setup);

/// Whether bytes of type `a` are multiplied as signed ones. A device with tensor cores takes either kind.
bool takes_signed_bytes(const DeviceProfile& device, Form form, DataType a);
/// Adds dot_bytes.cl, and FLIP, which gives bytes of type `a` that signedness.
Source& add_byte_dot(Source& source, const DeviceProfile& device, bool is_signed, DataType a);
/// What FLIP adds to such bytes, and so to their zero point.
int zero_point_shift(bool is_signed, DataType a);

}  // namespace inlay::detail::opencl
