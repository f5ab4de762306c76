#pragma once

#include <cmath>
#include <optional>

#include <inlay/detail/generate/dependence.hpp>
#include <inlay/detail/generate/step_probe.hpp>
#include <inlay/detail/ops/rules.hpp>

// Finds out whether a mask only hides the keys after a query, and those outside a window.

namespace inlay::detail {

/// A length past which nothing new can happen to a mask: beyond every number that goes into it, or at the end
/// of the table that it is cut from.
inline std::int64_t telling_length(const Graph& step, std::span<const ValueId> masks) {
  constexpr std::int64_t longest = 1 << 20;
  constexpr std::int64_t least_table = 16;
  const std::vector<char> feeds = feeds_elements(step, masks);
  std::int64_t number = 0;
  std::int64_t table = 0;
  for (const Value& constant : step.values) {
    if (!constant.is_constant() || feeds[&constant - step.values.data()] == 0) continue;
    if (constant.shape.count() >= least_table) table = std::max(table, constant.shape.back());
    for (std::int64_t i = 0; constant.shape.count() < least_table && i < constant.shape.count(); ++i) {
      // The negative floats are what hides a key.
      const double size = is_float(constant.type) ? constant.real(i) : std::abs(constant.real(i));
      if (size > 0 && size < longest) number = std::max(number, static_cast<std::int64_t>(size));
    }
  }
  return table >= least_table ? table : number + 8;
}

class ProbedMask {
 public:
  ProbedMask(const StepProbe& probe, ValueId mask) : probe_(probe), mask_(probe[mask]) {}

  bool is_known() const {
    const int rank = mask_.shape.rank();
    return mask_.is_constant() && rank >= 1 && mask_.shape.count() != 0 && probe_.count <= most_queries &&
           mask_.shape.back() >= probe_.past + probe_.count &&
           (rank == 1 || mask_.shape[rank - 2] == 1 || mask_.shape[rank - 2] == probe_.count);
  }

  /// How many keys the last query sees, or 0 if that is all of them.
  std::int64_t window() const {
    const std::int64_t keys = probe_.past + probe_.count;
    std::int64_t seen = 0;
    for (std::int64_t key = 0; key < keys; ++key) seen += at(rows() - 1, key) == 0 ? 1 : 0;
    return seen == keys ? 0 : seen;
  }

  /// Whether it shows just the keys up to each query that are in the window. With `later_are_hidden`, the
  /// operator sees to the keys after the query.
  bool is_causal(std::int64_t window, bool later_are_hidden) const {
    // No score makes up for this.
    constexpr double hidden = -1e4;
    const int rank = mask_.shape.rank();
    const std::int64_t queries = rank > 1 ? mask_.shape[rank - 2] : 1;
    for (std::int64_t row = 0; row < rows() / queries * probe_.count; ++row) {
      const std::int64_t position = probe_.past + row % probe_.count;
      for (std::int64_t key = 0; key < (later_are_hidden ? position + 1 : mask_.shape.back()); ++key) {
        const double value = at(queries == 1 ? row / probe_.count : row, key);
        const bool shown = key <= position && (window == 0 || key > position - window);
        if (shown ? value != 0 : !(value <= hidden)) return false;
      }
    }
    return true;
  }

 private:
  /// A graph may fix the count, and one row may stand for them all.
  static constexpr std::int64_t most_queries = 1024;

  std::int64_t rows() const { return mask_.shape.count() / mask_.shape.back(); }
  double at(std::int64_t row, std::int64_t key) const { return mask_.real(row * mask_.shape.back() + key); }

  const StepProbe& probe_;
  const TensorInfo& mask_;
};

/// The window of a causal mask, with 0 for none. The last probe is at the telling length.
inline std::optional<std::int64_t> causal_window(std::span<const StepProbe> probes, ValueId mask,
                                                 bool later_are_hidden) {
  if (!ProbedMask(probes.back(), mask).is_known()) return std::nullopt;
  const std::int64_t window = ProbedMask(probes.back(), mask).window();
  for (const StepProbe& probe : probes) {
    const ProbedMask probed(probe, mask);
    // Some exports take several tokens only at the start. They mean the same mask for any later ones.
    const bool is_optional = probe.past > 0 && probe.count > 1 && probe.count != probes.back().count;
    if (probed.is_known() ? !probed.is_causal(window, later_are_hidden) : !is_optional) return std::nullopt;
  }
  return window;
}

}  // namespace inlay::detail
