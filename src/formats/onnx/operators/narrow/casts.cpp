#include <inlay/ops/quantize.hpp>

#include "src/formats/onnx/attributes/narrow.hpp"

namespace inlay::detail::onnx {
namespace {

Terms cast_op(const Call& call) {
  return {converted(call, call.input(0), ElementType::of(call.integer("to")))};
}

Terms cast_like(const Call& call) { return {converted(call, call.input(0), type_of_input(call, 1))}; }

Terms bit_cast(const Call& call) {
  const ElementType from = type_of_input(call, 0);
  const ElementType to = ElementType::of(call.integer("to"));
  if (from.format != nullptr) unsupported("an input of floats of under 16 bits");
  require(from.bits() == to.bits(), "the types have ", from.bits(), " and ", to.bits(), " bits");
  const Term x = call.input(0);
  if (to.format != nullptr) {
    const Term codes = cast(x, DataType::i32);
    return {decoded(both(codes, codes.number((1 << to.bits()) - 1)), to.format->levels())};
  }
  if (to.narrow_bits != 0) return {converted(call, x, to)};
  // A boolean must hold 0 or 1.
  const DataType bytes = to.held_as == DataType::boolean ? DataType::u8 : to.held_as;
  return {cast(emit(op::Reinterpret{}, {x}, {bytes}), to.held_as)};
}

constexpr Operator table[] = {
    {"BitCast", 26, 1, "to", bit_cast},
    {"Cast", 6, 1, "round_mode saturate to", cast_op},
    {"CastLike", 15, 2, "round_mode saturate", cast_like},
};

}  // namespace

std::span<const Operator> cast_operators() { return table; }

}  // namespace inlay::detail::onnx
