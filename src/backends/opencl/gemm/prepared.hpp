#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/packing.hpp"
#include "src/backends/opencl/gemm/tiles.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// Refuses a Conv, ConvTranspose or MatMul whose operands are not of floats. Constant weights may be
/// quantised, or bfloat16.
Status check_float_operands(const Graph& graph, const Node& node);

/// An argument of a step, or no operand if it has no elements.
Operand operand_of(const Placed& placed);
Operand input_operand(const PlanContext& plan, std::size_t index);

/// Whether a view starts on a multiple of `alignment`, by default the widest load, and goes only forward.
bool is_plain_view(const Layout& layout, std::int64_t alignment = 8);

/// What Conv, ConvTranspose and MatMul share: the form, the weights, the epilogue and the choice of tile.
class PreparedGemm {
 public:
  PreparedGemm(Lowering& lowering, const Node& node, const Activation& activation);
  /// For a caller that describes the whole GEMM itself, of a fixed depth, and uses only `finish`.
  PreparedGemm(const Setup& setup, Form form, bool rows_vary, bool columns_vary)
      : setup_(setup), form_(form), sizes_vary_(rows_vary), columns_vary_(columns_vary) {}

  const Setup& setup() const { return setup_; }
  Form form() const { return form_; }
  /// A residual is read at the offsets of the output, so that must be dense.
  bool leaves_row_gaps() const { return inputs_[op::product_residual] == no_value; }
  bool has_constant_weights() const { return constant_weights_; }
  /// The inputs of the node's unit, in the operator's order.
  const std::vector<ValueId>& inputs() const { return inputs_; }

  /// Packs constant weights. Others are packed in every run.
  Status pack(Lowering& lowering, const Packing& packing, const WeightTransform& transform = {});

  /// The GEMM with its operands and epilogue, for the caller to add the sizes.
  Result<Gemm> begin(const PlanContext& plan, LaunchStep& step, const Packing& packing) const;
  /// Chooses how to run it, and adds the launches.
  Status finish(LaunchStep& step, Gemm gemm);
  /// The same, but for the last launches, which are those of add_gemm for what `gemm` has become.
  Result<Choice> settle(LaunchStep& step, Gemm& gemm);

 private:
  void offer_tiles(LaunchStep& step, const Gemm& gemm) const;
  /// Builds the choice's tile, or else a stand-in for it.
  Status provide(const Gemm& gemm, Choice& choice) const;
  std::vector<Choice> rank(std::vector<Tile> tiles, const Gemm& gemm) const;
  /// In a rehearsal, programs are built, but later plans keep their freedom.
  Result<Choice> choose(LaunchStep& step, const Gemm& gemm);
  Result<Choice> choose_first(const Gemm& gemm, bool guessed);
  Result<Choice> choose_among(const std::vector<Tile>& tiles, const Gemm& gemm, bool guessed);

  const Setup& setup_;
  ValueId weights_value_ = no_value;
  Activation activation_;
  Form form_;
  bool constant_weights_ = false;
  bool sizes_vary_;
  bool depth_varies_ = false;
  bool columns_vary_;
  std::vector<ValueId> inputs_;
  Memory weights_;

  std::mutex mutex_;
  std::vector<Tile> tiles_;  ///< Those that the first plan built, to which later plans keep.
  bool took_clblast_ = false;
  bool was_rehearsed_ = false;
};

}  // namespace inlay::detail::opencl
