#include "src/formats/onnx/operators/einsum.hpp"

#include <algorithm>

namespace inlay::detail::onnx {
namespace {

/// One character per axis. The axes under an ellipsis take the last of these, so that they line up from the
/// right.
using Labels = std::string;
constexpr std::string_view ellipsis_labels = "0123456789+*";
static_assert(ellipsis_labels.size() == max_rank);

constexpr std::size_t most_inputs = 64;

struct Labelled {
  Term term;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// The labels of `from` that are in `others`, or those that are not.
Labels filtered(const Labels& from, const Labels& others, bool inside) {
  Labels kept;
  for (const char label : from) {
    if (has(others, label) == inside) kept += label;
  }
  return kept;
}

Integers axes_of(const Labelled& x, const Labels& labels) {
  Integers axes;
  for (const char label : labels) axes.push_back(static_cast<std::int64_t>(x.labels.find(label)));
  return axes;
}

Term arranged(const Labelled& x, const Labels& order) {
  return order == x.labels ? x.term : transpose(x.term, axes_of(x, order));
}

Term sizes_of(const Labelled& x, const Labels& labels) {
  std::vector<Operand> sizes;
  for (const std::int64_t axis : axes_of(x, labels)) sizes.emplace_back(dim(x.term, axis));
  return join(x.term, sizes);
}

/// Replaces an ellipsis with `count` labels.
Labels spelt_out(std::string_view subscripts, std::int64_t count) {
  Labels labels;
  bool replaced = false;
  for (std::size_t at = 0; at < subscripts.size(); ++at) {
    const char letter = subscripts[at];
    if (!replaced && subscripts.substr(at, 3) == "...") {
      require(count >= 0, "the subscripts '", subscripts, "' name more axes than their tensor has");
      labels += ellipsis_labels.substr(ellipsis_labels.size() - count);
      replaced = true;
      at += 2;
    } else {
      require((letter | ' ') >= 'a' && (letter | ' ') <= 'z', "the subscripts '", subscripts,
              "' are not letters");
      labels += letter;
    }
  }
  if (labels.size() > max_rank) over_limit("the equation names more than ", max_rank, " axes of one tensor");
  return labels;
}

Labelled take_diagonals(Labelled x) {
  for (std::size_t first = 0; first < x.labels.size();) {
    const char label = x.labels[first];
    const std::size_t second = x.labels.find(label, first + 1);
    if (second == Labels::npos) {
      ++first;
      continue;
    }
    const int rank = static_cast<int>(x.labels.size());
    const Term second_last = move_axis(x.term, rank, static_cast<int>(second), rank - 1);
    const Term square = move_axis(second_last, rank, static_cast<int>(first), rank - 1);
    const Term side = dim(square, -1);
    x.term = slice(reshape(square, {dims(square, 0, -2), side * side}), -1, 0, to_end, side + 1);
    x.labels.erase(second, 1).erase(first, 1) += label;
  }
  return x;
}

Labelled sum_except(const Labelled& x, const Labels& needed) {
  const Labels summed = filtered(x.labels, needed, false);
  if (summed.empty()) return x;
  return {reduce(op::ReduceFunction::sum, x.term, x.term.list(axes_of(x, summed)), false),
          filtered(x.labels, needed, true)};
}

/// [batch..., rows, columns], with each of the two groups of axes taken as one.
Term as_matrices(const Labelled& x, const Labels& batch, const Labels& rows, const Labels& columns) {
  const Term ordered = arranged(x, batch + rows + columns);
  if (rows.size() == 1 && columns.size() == 1) return ordered;
  return reshape(ordered, {sizes_of(x, batch), product(sizes_of(x, rows)), product(sizes_of(x, columns))});
}

/// An axis that is contracted with a longer one stretches to meet it, if its size is 1 or turns out to be.
Labelled stretched(const Labelled& x, const Labelled& other, const Labels& inner) {
  Labelled result = x;
  for (const char label : inner) {
    const auto axis = static_cast<std::int64_t>(x.labels.find(label));
    const auto other_axis = static_cast<std::int64_t>(other.labels.find(label));
    const std::int64_t size = x.term.size(axis);
    if ((is_number(size) && size != 1) || other.term.size(other_axis) == 1) continue;
    if (x.term.has_rank() && other.term.has_rank() && x.term.shape()[axis] != unknown_dim &&
        x.term.shape()[axis] == other.term.shape()[other_axis]) {
      continue;
    }
    const Integers trailing(x.labels.size() - 1 - axis, 1);
    result.term = expand(result.term, {dim(other.term, other_axis), x.term.list(trailing)});
  }
  return result;
}

Labelled contract(Labelled a, Labelled b, const Labels& needed) {
  a = sum_except(a, needed + b.labels);
  b = sum_except(b, needed + a.labels);
  const Labels shared = filtered(a.labels, b.labels, true);
  const Labels batch = filtered(shared, needed, true);
  const Labels inner = filtered(shared, needed, false);
  const Labels left = filtered(a.labels, shared, false);
  const Labels right = filtered(b.labels, shared, false);
  a = stretched(a, b, inner);
  b = stretched(b, a, inner);
  const Term rows = as_matrices(a, batch, left, inner);
  const Term columns = as_matrices(b, batch, inner, right);
  Term result = inner.empty() ? rows * columns : matmul(rows, columns);
  if (left.size() != 1 || right.size() != 1) {
    result = reshape(result, {dims(result, 0, -2), sizes_of(a, left), sizes_of(b, right)});
  }
  return {result, batch + left + right};
}

/// Without an arrow the output is the ellipsis, then the letters that occur once, in order.
Labels implied_output(const Labels& all, std::size_t ellipsis) {
  Labels letters;
  for (const char label : filtered(all, Labels(ellipsis_labels), false)) {
    if (std::count(all.begin(), all.end(), label) == 1) letters += label;
  }
  std::sort(letters.begin(), letters.end());
  return spelt_out("..." + letters, static_cast<std::int64_t>(ellipsis));
}

}  // namespace

Term einsum(std::string_view equation, const Terms& inputs) {
  if (inputs.size() > most_inputs) over_limit("the equation has more than ", most_inputs, " inputs");
  std::string compact(equation);
  std::erase(compact, ' ');
  const std::size_t arrow = compact.find("->");
  std::string_view rest = std::string_view(compact).substr(0, arrow);
  require(std::count(rest.begin(), rest.end(), ',') + 1 == std::ssize(inputs), "the equation '", equation,
          "' is not one of ", inputs.size(), " inputs");

  std::vector<Labelled> operands;
  Labels all;
  std::size_t ellipsis = 0;
  for (const Term& input : inputs) {
    const std::string_view subscripts = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), subscripts.size() + 1));
    const bool open = subscripts.find("...") != std::string_view::npos;
    const std::int64_t covered = open ? input.rank() - (std::ssize(subscripts) - 3) : 0;
    const Labels labels = spelt_out(subscripts, covered);
    input.expect_rank(static_cast<int>(labels.size()), "an input of the equation");
    ellipsis = std::max(ellipsis, static_cast<std::size_t>(covered));
    all += labels;
    operands.push_back(take_diagonals({input, labels}));
  }
  const Labels output = arrow == std::string::npos
                            ? implied_output(all, ellipsis)
                            : spelt_out(compact.substr(arrow + 2), static_cast<std::int64_t>(ellipsis));
  for (const char label : output) {
    require(has(all, label) && output.find(label) == output.rfind(label), "the output of the equation '",
            equation, "' repeats a letter, or has one that no input has");
  }

  Labelled result = operands[0];
  for (std::size_t next = 1; next < operands.size(); ++next) {
    Labels needed = output;
    for (std::size_t later = next + 1; later < operands.size(); ++later) needed += operands[later].labels;
    result = contract(result, operands[next], needed);
  }
  return arranged(sum_except(result, output), output);
}

}  // namespace inlay::detail::onnx
