#include <inlay/ops/shapes.hpp>

#include "src/formats/onnx/call.hpp"

// Experimental operators that opset 10 dropped, and that ONNX Runtime still runs. Those that are activations
// are in elementwise.cpp.

namespace inlay::detail::onnx {
namespace {

Terms scale(const Call& call) { return {scaled(call.input(0), call.real("scale", 1))}; }

Terms image_scaler(const Call& call) {
  const Term x = call.input(0);
  x.expect_rank(4, "the input");
  const std::vector<float> bias = call.reals("bias");
  if (bias.empty()) return scale(call);
  const Term per_channel = reshape(x.floats(bias, {std::ssize(bias)}), {dim(x, 1), 1, 1});
  return {scale(call)[0] + cast(per_channel, x.type())};
}

/// The border is left, top, right and bottom. A `scale` is the height and width to keep, from the top left.
Terms crop(const Call& call) {
  const Term x = call.input(0);
  x.expect_rank(4, "the input");
  const Integers border = call.integers("border");
  const Integers kept = call.integers("scale");
  require(border.size() == 4 && (kept.empty() || kept.size() == 2),
          "a crop has 4 borders, and 2 sizes or none");
  for (const Integers* list : {&border, &kept}) {
    for (const std::int64_t size : *list)
      require(size >= 0 && size <= std::numeric_limits<std::int32_t>::max(), "a crop cannot be ", size);
  }
  if (kept.empty())
    return {pad(x, x.list({0, 0, -border[1], -border[0]}), x.list({0, 0, -border[3], -border[2]}))};
  const Term y = slice_axes(x, {2, 3}, {border[1], border[0]}, {border[1] + kept[0], border[0] + kept[1]});
  // The reshape checks that the image is large enough.
  return {reshape(y, {dims(x, 0, 2), x.list(kept)})};
}

Terms dynamic_slice(const Call& call) {
  return {emit(op::Slice{}, {call.input(0), call.input(1), call.input(2), call.nonempty(3)})};
}

constexpr Operator table[] = {
    {"Crop", 1, 1, "border scale", crop},
    {"DynamicSlice", 1, 4, "", dynamic_slice},
    {"ImageScaler", 1, 1, "bias scale", image_scaler},
    {"Scale", 1, 1, "scale", scale},
};

}  // namespace

std::span<const Operator> legacy_operators() { return table; }

}  // namespace inlay::detail::onnx
