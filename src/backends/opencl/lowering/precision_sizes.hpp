#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include <inlay/detail/graph/graph.hpp>
#include <inlay/ops/functions.hpp>

namespace inlay::detail::opencl {

/// How large a float value may be, from least to most demanding.
enum class Magnitude : std::uint8_t {
  small,     ///< Bounded well inside half's range: a sigmoid, say, or a modest constant.
  ordinary,  ///< A network's activation, which "fp16" takes to fit in half.
  precise,   ///< Also taken to fit, but kept in fp32: graph inputs and the results of reductions.
  extreme,   ///< May overflow half or vanish in it: masks, squares, quotients.
};

/// What can be said of a float value's size without seeing data.
struct Size {
  Magnitude magnitude = Magnitude::precise;
  /// Whether the model sets its scale, by a norm, a bias or a table, so that it cannot be tiny as a whole.
  bool is_anchored = false;
  /// Whether it is the activated result of weights in half, and so of a model that was made to run in half.
  bool is_from_halves = false;
};

/// Whether multiplying by `factor` leaves an activation inside half's range.
bool is_modest_factor(float factor);

/// The Size of each value of a graph, worked out from its inputs towards its outputs.
class Sizes {
 public:
  /// `inputs` is empty for a main graph. Of large constants it reads only the `readable`, and takes the rest
  /// to be ordinary: another back end's weights may be gone, and a stored model must get the same answers.
  Sizes(const Graph& graph, std::span<const Size> inputs, const std::unordered_set<ValueId>& readable);

  /// An absent value is small, and anchors nothing.
  Size operator[](ValueId value) const { return value == no_value ? Size{Magnitude::small} : sizes_[value]; }
  bool is_constant(ValueId value) const { return value != no_value && constants_[value].has_value(); }
  bool magnifies_as_divisor(ValueId constant) const;
  /// Whether a product's weights would vanish in half, with no bias or residual to outweigh them.
  bool has_faint_weights(const Node& product) const;
  /// The sizes of the inputs of a branch or body of `control`.
  std::vector<Size> arguments_of(const Node& control) const;

 private:
  /// Of a constant's absolute values.
  struct Spread {
    float least = 1;
    float most = 1;
    bool is_mostly_normal = true;
  };

  static Spread measure(const Value& constant);
  /// Whether it is a constant that an activation may be multiplied by, or divided by, and still fit.
  bool is_modest_multiplier(ValueId value) const;
  bool is_modest_divisor(ValueId value) const;
  bool has_anchored_term(const Node& product) const;
  Magnitude magnitude(ValueId value) const { return (*this)[value].magnitude; }
  Magnitude of_result(const Node& node) const;
  Magnitude of_product(const Node& node) const;
  Magnitude of_binary(const Node& node) const;
  Magnitude largest_of_inputs(const Node& node) const;
  /// Of a layer that follows a norm; infinite for any other value.
  float bound_of(ValueId value) const;
  bool anchors(const Node& node) const;
  bool comes_from_halves(const Node& node) const;

  const Graph& graph_;
  std::vector<Size> sizes_;
  std::vector<std::optional<Spread>> constants_;
  std::vector<const Node*> producers_;
  std::vector<char> is_read_;
};

}  // namespace inlay::detail::opencl
