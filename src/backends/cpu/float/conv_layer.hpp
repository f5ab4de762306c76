#pragma once

#include <optional>

#include "src/backends/cpu/float/conv_problem.hpp"
#include "src/backends/cpu/float/gemm.hpp"

// One float convolution with a constant filter: its method, its packed weights and its step.

namespace inlay::detail::cpu {

// As many as a picture has.
inline constexpr size_t few_channels = 4;

struct PackedFilter {
  GemmEpilogue epilogue;
  std::unique_ptr<ConvMethod> method;
  Memory packed;
  NextWeights next;

  const float* weights() const { return packed.buffer.host<float>(); }
};

struct Layer : PackedFilter {
  const Node* node;
  ConvProblem problem;

  Result<ConvSizes> sizes(const PlanContext& context) const;
  // A picture that comes in planes is interleaved as it is padded.
  bool reads_strided(size_t index, const Layout& layout) const;
  // For the layer that reads the step's input.
  Result<ConvSizes> first_sizes(const PlanContext& context) const;
};

// Runs a plan. `last` is the epilogue whose output and residual are the step's.
class ConvStep final : public Step {
 public:
  ConvStep(std::unique_ptr<ConvPlan> plan, const PackedFilter& filter, const GemmEpilogue& last,
           std::string name);

  Status run(const StepBuffers& buffers) override;

 private:
  std::unique_ptr<ConvPlan> plan_;
  const PackedFilter& filter_;
  const GemmEpilogue& last_;
};

enum class Use : std::uint8_t { alone, in_block, packed_at_each_run };

// Only for a node that float_conv_rules() takes, and whose weights, bias and slopes are constants.
std::optional<ConvProblem> constant_conv(NodeId id, const Lowering& lowering);

const GemmKernel& gemm_for(const ConvProblem& problem, const Machine& machine, Use use);
// A method whose packing allocates nothing and which, in the direct case, has one part for plain convolution.
std::unique_ptr<ConvMethod> plain_method(const ConvProblem& problem, Isa isa, const GemmKernel& gemm);
// Whether it takes make_matrix_conv() when it runs alone.
bool takes_matrix_conv(const ConvProblem& problem, const GemmKernel& gemm);

Result<Layer> pack_layer(NodeId id, Lowering& lowering, Use use);

}  // namespace inlay::detail::cpu
