#include "src/formats/onnx/call.hpp"

// One step of an optimiser, which is plain arithmetic on the tensors that it is given.

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;

/// One tensor's share of a node.
struct Update {
  Term rate;
  Term steps;
  Term x;
  /// With the gradient of the norm's penalty.
  Term gradient;
  Terms moments;
};

/// The inputs list all tensors, then all gradients, then each kind of moment. So do the outputs, without the
/// gradients. `step` gives a tensor and its moments.
Terms update_each(const Call& call, int moments, Terms (*step)(const Call&, const Update&)) {
  const int count = (call.input_count() - 2) / (2 + moments);
  require(count > 0 && call.input_count() == 2 + count * (2 + moments), "each tensor needs ", 2 + moments,
          " inputs");
  Terms outputs(static_cast<std::size_t>(count) * (1 + moments));
  for (int index = 0; index < count; ++index) {
    const Term x = call.input(2 + index);
    Update update{as_scalar(cast(call.input(0), x.type())), as_scalar(cast(call.input(1), x.type())), x,
                  x * call.real("norm_coefficient", 0) + call.input(2 + count + index)};
    for (int kind = 0; kind < moments; ++kind)
      update.moments.push_back(call.input(2 + (2 + kind) * count + index));
    const Terms results = step(call, update);
    for (int kind = 0; kind <= moments; ++kind) outputs[kind * count + index] = results[kind];
  }
  return outputs;
}

Terms adagrad(const Call& call, const Update& in) {
  const Term rate = in.rate / (in.steps * call.real("decay_factor", 0) + 1);
  const Term squares = in.moments[0] + unary(U::square, in.gradient);
  return {in.x - rate * in.gradient / (unary(U::sqrt, squares) + call.real("epsilon", 1e-6F)), squares};
}

Terms adam(const Call& call, const Update& in) {
  const float alpha = call.real("alpha", 0.9F);
  const float beta = call.real("beta", 0.999F);
  const Term mean = in.moments[0] * alpha + in.gradient * (1 - alpha);
  const Term squares = in.moments[1] * beta + unary(U::square, in.gradient) * (1 - beta);
  const auto share = [&](float decay) { return 1 - binary(BinaryFunction::pow, decay, in.steps); };
  const Term rate = in.rate * where(less(0, in.steps), unary(U::sqrt, share(beta)) / share(alpha), 1);
  const Term x = in.x - rate * mean / (unary(U::sqrt, squares) + call.real("epsilon", 1e-6F));
  return {x * (1 - call.real("norm_coefficient_post", 0)), mean, squares};
}

Terms momentum(const Call& call, const Update& in) {
  const float alpha = call.real("alpha");
  const Term speed =
      in.moments[0] * alpha + in.gradient * where(less(0, in.steps), in.x.number(call.real("beta")), 1);
  const bool nesterov = call.choice("mode", {"standard", "nesterov"}) == 1;
  return {in.x - in.rate * (nesterov ? in.gradient + speed * alpha : speed), speed};
}

template <int Moments, Terms (*Step)(const Call&, const Update&)>
Terms optimizer(const Call& call) {
  return update_each(call, Moments, Step);
}

constexpr std::string_view training = "ai.onnx.preview.training";

constexpr Operator table[] = {
    {"Adagrad", 1, any_count, "decay_factor epsilon norm_coefficient", optimizer<1, adagrad>, training},
    {"Adam", 1, any_count, "alpha beta epsilon norm_coefficient norm_coefficient_post", optimizer<2, adam>,
     training},
    {"Momentum", 1, any_count, "alpha beta mode norm_coefficient", optimizer<1, momentum>, training},
};

}  // namespace

std::span<const Operator> optimizer_operators() { return table; }

}  // namespace inlay::detail::onnx
