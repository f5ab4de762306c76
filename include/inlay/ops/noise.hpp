#pragma once

#include <inlay/detail/graph/op.hpp>

namespace inlay::op {

/// (x, int64 draw) -> f32 of x's shape: pseudo-random numbers, uniform between 0 and 1 or standard normal.
/// They depend only on `seed`, the draw and their position, so a graph that wants new ones counts its runs in
/// a variable. If `seed` is negative, which stands for none, each runner starts that variable in a new place.
/// The elements of x are not read.
struct Noise {
  static constexpr OpTraits traits{
      .name = "Random", .numbers = Numbers::stored, .min_inputs = 2, .max_inputs = 2};
  std::int64_t seed = 0;
  bool normal = false;

  void fields(FieldVisitor& visit) {
    visit("seed", seed);
    visit("normal", normal);
  }
  std::string_view label() const { return normal ? "RandomNormalLike" : "RandomUniformLike"; }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
