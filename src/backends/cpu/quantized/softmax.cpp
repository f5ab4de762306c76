#include "src/backends/cpu/quantized/softmax.hpp"

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/ops/reduce.hpp>

#include "kernels/cpu/reduce/integer_softmax.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"

namespace inlay::detail::cpu {
namespace {

class SoftmaxStep final : public Step {
 public:
  explicit SoftmaxStep(const NodePlanning& planning)
      : terms_(
            *softmax_terms(planning.node.op, planning.value(0), planning.context[planning.node.outputs[0]])),
        kernel_(integer_softmax_kernel(planning.machine.isa)),
        split_(planning.input(0).shape, planning.op<op::Softmax>().axis, cycles_per_vector,
               planning.machine.pool),
        floats_(planning.context, planning.node, planning.machine, true, scratch_bytes) {
    algorithm = "exact sums";
  }

  Status run(const StepBuffers& buffers) override {
    const float* operands = floats_.operands(buffers).host<float>();
    split_.for_each([&](const Lines& lines, size_t start, size_t /*line*/, size_t /*worker*/) {
      kernel_(operands + start, lines, terms_, floats_.steps(buffers).host<float>() + start);
    });
    floats_.store(buffers);
    return {};
  }

 private:
  static constexpr size_t cycles_per_vector = 12;

  SoftmaxTerms terms_;
  IntegerSoftmax kernel_;
  LineSplit split_;
  WholeFloats floats_;
};

}  // namespace

Status supports_integer_softmax(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  return softmax_terms(node.op, graph[node.inputs[0]], graph[node.outputs[0]]) ? Status()
                                                                               : no_integer_kernel(node);
}

Planned plan_integer_softmax(const NodePlanning& planning) { return std::make_unique<SoftmaxStep>(planning); }

}  // namespace inlay::detail::cpu
