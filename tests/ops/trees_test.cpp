#include <inlay/ops/trees.hpp>

#include "tests/ops/literal.hpp"

namespace inlay::test {
namespace {

TensorInfo links(const Shape& shape, const Reals& elements) {
  return literal(DataType::i32, shape, elements);
}

// A tree of two nodes, and one that is only a leaf.
std::vector<TensorInfo> two_trees() {
  return {floats({4, 2}, {1, 5, 2, 5, not_a_number, 5, 1, 7}),
          links({2}, {1, -3}),
          links({2, 3}, {0, -1, -2, 1, 0, -3}),
          floats({2, 2}, {not_a_number, 1, 4, 6}),
          floats({3, 2}, {1, 2, 10, not_a_number, 100, 200}),
          links({3}, {0, 0, 1})};
}

TEST_CASE("trees add or choose the votes of their leaves") {
  std::vector<TensorInfo> inputs = two_trees();
  expect(result_of(op::TreeEnsemble{2, 3, true}, inputs), {4, 3},
         {1, 100, 200, 10, 100, 200, 1, 100, 200, 0, 100, 200});
  inputs[op::tree_weights] = floats({3, 2}, {1, 2, 10, 20, 100, 200});
  expect(result_of(op::TreeEnsemble{2, 3}, inputs), {4, 3},
         {1, 102, 200, 10, 120, 200, 1, 102, 200, 0, 200, 400});
}

TEST_CASE("trees with a cycle or a stray index are refused") {
  const auto refused = [](op::TreeInput input, const TensorInfo& table, const std::string& words) {
    std::vector<TensorInfo> inputs = two_trees();
    inputs[op::tree_x].data = nullptr;
    inputs[input] = table;
    expect_refusal(op::TreeEnsemble{2, 3}, inputs, words);
  };
  refused(op::tree_nodes, links({2, 3}, {0, 1, -2, 1, 0, -3}), "neither a leaf nor an earlier node");
  refused(op::tree_nodes, links({2, 3}, {0, -1, -2, 1, 0, 1}), "neither a leaf nor an earlier node");
  refused(op::tree_nodes, links({2, 3}, {0, -1, -4, 1, 0, -3}), "neither a leaf nor an earlier node");
  refused(op::tree_nodes, links({2, 3}, {2, -1, -2, 1, 0, -3}), "reads column 2 of 2");
  refused(op::tree_roots, links({1}, {2}), "starts at no node");
  refused(op::tree_targets, links({3}, {0, 0, 2}), "more than the 3 targets");
  refused(op::tree_bounds, floats({1, 2}, {0, 1}), "must have the shape");
  refused(op::tree_x, floats({1, 1}, {0}), "read 2 features");
}

}  // namespace
}  // namespace inlay::test
