#include <inlay/ops/noise.hpp>

#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

Planned plan_noise(const NodePlanning& planning) {
  return make_step(
      "random numbers", 0,
      [&noise = planning.op<op::Noise>(),
       count = to_size(planning.output().count())](const StepBuffers& buffers) {
        noise.fill(*buffers.inputs[1].host<std::int64_t>(), {buffers.outputs[0].host<float>(), count});
      });
}

}  // namespace

std::span<const Rule> noise_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Noise>, supports_always, lower_with<plan_noise, Inputs::any_strides>}};
  return rules;
}

}  // namespace inlay::detail::cpu
