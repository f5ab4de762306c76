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
  /// If not empty, the key and the upper half of the counter of Philox 4x32-10, which then takes the place of
  /// `seed`. The draw is the counter's lower half, and each of its values gives four numbers, as in
  /// TensorFlow.
  std::vector<std::int64_t> philox;

  void fields(FieldVisitor& visit) {
    visit("seed", seed);
    visit("normal", normal);
    visit("philox", philox);
  }
  std::string_view label() const { return normal ? "RandomNormalLike" : "RandomUniformLike"; }
  void fill(std::int64_t draw, std::span<float> numbers) const;
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
