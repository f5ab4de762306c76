#pragma once

#include <inlay/ops/window.hpp>

#include "src/formats/tflite/lowering.hpp"

namespace inlay::detail::tflite {

inline Window make_window(schema::Padding padding, const Integers& strides, const Integers& dilations = {}) {
  if (padding != schema::Padding::same && padding != schema::Padding::valid)
    malformed("padding mode ", static_cast<int>(padding), " is unknown");
  return Window{.strides = strides,
                .dilations = dilations,
                .padding = padding == schema::Padding::same ? Padding::same_upper : Padding::given};
}

/// The window in the options of a two-dimensional convolution or pool.
inline Window window_2d(const Lowering& node, const Integers& dilations = {}) {
  namespace field = schema::window_2d;
  return make_window(node[field::padding], {node[field::stride_h], node[field::stride_w]}, dilations);
}

}  // namespace inlay::detail::tflite
