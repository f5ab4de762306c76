#pragma once

#include <string_view>

namespace inlay::detail::opencl {

/// The text of a file in kernels/opencl, such as "prelude.cl". Empty if there is no such file.
std::string_view embedded_source(std::string_view file);

}  // namespace inlay::detail::opencl
