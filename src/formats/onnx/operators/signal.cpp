#include <numbers>

#include <inlay/ops/algebra.hpp>

#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/tensors.hpp"

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;

Term real_number(const Term& x) { return as_scalar(cast(x, DataType::f64)); }

Term in_output_type(const Call& call, const Term& x) {
  return cast(x, ElementType::whole(call.integer("output_datatype", 1)));
}

/// a0 - a1 cos(t) + a2 cos(2 t), over one period.
Terms cosine_window(const Call& call, double a0, double a1, double a2) {
  const Term size = real_number(call.input(0));
  const Term angles = range(size) * (2 * std::numbers::pi) / (call.flag("periodic", true) ? size : size - 1);
  return {in_output_type(call, a0 - a1 * unary(U::cos, angles) + a2 * unary(U::cos, angles * 2))};
}

Terms hann(const Call& call) { return cosine_window(call, 0.5, 0.5, 0); }
Terms blackman(const Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }

Terms hamming(const Call& call) {
  if (call.opset() < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, call.real("alpha", 0.54F), call.real("beta", 0.46F), 0);
}

Terms mel_weight_matrix(const Call& call) {
  constexpr double corner_hertz = 700;
  const Term points = real_number(call.input(0)) + 2;
  const Term length = real_number(call.input(1));
  const auto pitch = [&](int index) {
    return unary(U::log, real_number(call.input(index)) / corner_hertz + 1);
  };
  const Term hertz =
      (unary(U::exp, pitch(3) + range(points) * ((pitch(4) - pitch(3)) / points)) - 1) * corner_hertz;
  const Term edges = unary(U::floor, (length + 1) * hertz / real_number(call.input(2)));
  const Term left = slice(edges, 0, 0, -2);
  const Term centre = slice(edges, 0, 1, -1);
  const Term right = slice(edges, 0, 2, to_end);

  const Term bins = unsqueeze(range(unary(U::floor, length / 2) + 1), {1});
  const Term rising = 1 - (centre - bins) / maximum(centre - left, 1);
  const Term falling = 1 - (bins - centre) / maximum(right - centre, 1);
  return {in_output_type(call, maximum(minimum(rising, falling), 0))};
}

Terms dft(const Call& call) {
  const Term x = call.input(0);
  const Term axis =
      call.optional(2) ? call.input(2) : x.list({call.integer("axis", call.opset() < 20 ? 1 : -2)});
  return {emit(op::Fourier{call.flag("inverse"), call.flag("onesided")}, {x, axis, call.optional(1)})};
}

Terms stft(const Call& call) {
  // Some exporters leave out the last axis of a real signal.
  const Term signal =
      call.input(0).has_rank() && call.input(0).rank() == 2 ? unsqueeze(call.input(0), {2}) : call.input(0);
  signal.expect_rank(3, "the signal");
  const Term window = call.optional(2);
  require(window || call.optional(3), "the node needs a window or a frame_length");
  const Term step = join(signal, {call.input(1)});
  const Term length = call.optional(3) ? join(signal, {call.input(3)}) : dims(window);
  const Term starts = range((dim(signal, 1) - length) / step + 1) * step;
  Term frames = gather(signal, unsqueeze(starts, {1}) + range(length), 1);
  if (window) frames = frames * reshape(window, {length, 1});
  return {emit(op::Fourier{.one_sided = call.flag("onesided", true)}, {frames, signal.list({2})})};
}

constexpr Operator table[] = {
    {"BlackmanWindow", 17, 1, "output_datatype periodic", blackman},
    {"DFT", 17, 3, "axis inverse onesided", dft},
    {"HammingWindow", 17, 1, "alpha beta output_datatype periodic", hamming},
    {"HannWindow", 17, 1, "output_datatype periodic", hann},
    {"MelWeightMatrix", 17, 5, "output_datatype", mel_weight_matrix},
    {"STFT", 17, 4, "onesided", stft},
};

}  // namespace

std::span<const Operator> signal_operators() { return table; }

}  // namespace inlay::detail::onnx
