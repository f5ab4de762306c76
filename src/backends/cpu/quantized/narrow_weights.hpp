#pragma once

#include <optional>

#include <inlay/ops/blocks.hpp>

#include "kernels/cpu/narrow/narrow_matrix.hpp"
#include "src/backends/cpu/lowering.hpp"

// The graph's constants as the kernels for narrow weights take them.

namespace inlay::detail::cpu {

// The matrix of a node whose inputs are in the order of op::BlockInput.
op::BlockMatrix block_matrix_of(const Graph& graph, const Node& node, const op::BlockFormat& format);
bool is_constant(const op::BlockMatrix& matrix);

// Rows `first` to `first + count` of a constant matrix, as columns.
CodeSource source_of(const op::BlockMatrix& matrix, size_t first, size_t count);
// The quantised constant of a Conv or a MatMul. Nothing if its scales do not follow the columns, or blocks of
// the depth. `bits` is left at 8.
std::optional<CodeSource> source_of(const Node& node, const Value& weights);

// The weights of one product.
class NarrowWeights {
 public:
  // Of a BlockMatMul, a MatMul with a matrix of floats, or a product that has a `source_of`.
  static NarrowWeights of(const Lowering& lowering, const Node& node);

  const NarrowMatrix& matrix() const { return matrix_; }
  // Floats are not packed, and reach the step as an input.
  bool is_packed() const { return source_.codes != nullptr; }
  // Gives the same memory to every node that has these weights.
  Result<Memory> pack(const Lowering& lowering) const;

 private:
  NarrowWeights(NarrowMatrix matrix, const CodeSource& source, std::vector<TensorInfo> constants)
      : matrix_(std::move(matrix)), source_(source), constants_(std::move(constants)) {}

  NarrowMatrix matrix_;
  CodeSource source_;
  std::vector<TensorInfo> constants_;
};

// Whether a MatMul's f32 weights are better read in place, since packing would hold them twice.
bool is_shared_matrix(const Lowering& lowering, const Node& node);
Result<Unit> lower_narrow(NodeId id, Lowering& lowering);

}  // namespace inlay::detail::cpu
