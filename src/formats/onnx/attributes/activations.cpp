#include "src/formats/onnx/attributes/activations.hpp"

#include <algorithm>

namespace inlay::detail::onnx {
namespace {

struct NamedActivation {
  std::string_view name;
  Activation defaults;
  int parameters = 0;
};

constexpr NamedActivation activations[] = {
    {"Affine", {UnaryFunction::affine, 1, 0}, 2},
    {"Clip", Activation::clamp(-infinity, infinity), 2},
    {"Elu", {UnaryFunction::elu, 1}, 1},
    {"HardSigmoid", {UnaryFunction::hard_sigmoid, 0.2F, 0.5F}, 2},
    {"HardSwish", {UnaryFunction::hard_swish}},
    {"LeakyRelu", {UnaryFunction::leaky_relu, 0.01F}, 1},
    {"Relu", Activation::clamp(0, infinity)},
    {"Sigmoid", {UnaryFunction::sigmoid}},
    {"Softplus", {UnaryFunction::softplus}},
    {"Tanh", {UnaryFunction::tanh}},
};

const NamedActivation& find_activation(std::string_view name) {
  // Exporters write these names in either case.
  const auto same_letter = [](char a, char b) { return (a | ' ') == (b | ' '); };
  for (const NamedActivation& known : activations) {
    if (std::equal(name.begin(), name.end(), known.name.begin(), known.name.end(), same_letter)) return known;
  }
  unsupported("the activation '", name, "'");
}

}  // namespace

Activation named_activation(std::string_view name, std::optional<float> alpha, std::optional<float> beta) {
  const NamedActivation& known = find_activation(name);
  Activation activation = known.defaults;
  if (known.parameters > 0) activation.alpha = alpha.value_or(activation.alpha);
  if (known.parameters > 1) activation.beta = beta.value_or(activation.beta);
  return activation;
}

Term apply_activation(const Term& x, std::string_view name, std::optional<float> alpha,
                      std::optional<float> beta) {
  using U = UnaryFunction;
  const float first = alpha.value_or(1);
  if (name == "Celu") return where(less(x, 0), (unary(U::exp, x / first) - 1) * first, x);
  if (name == "ParametricSoftplus" || name == "ScaledTanh")
    return scaled(unary(name == "ScaledTanh" ? U::tanh : U::softplus, scaled(x, beta.value_or(1))), first);
  if (name == "Selu")
    return scaled(unary(U::elu, x, alpha.value_or(1.67326319F)), beta.value_or(1.05070102F));
  if (name == "Softsign") return x / (unary(U::abs, x) + 1);
  if (name == "ThresholdedRelu") return where(less(first, x), x, 0);
  return activated(x, named_activation(name, alpha, beta));
}

int parameter_count(std::string_view name) { return find_activation(name).parameters; }

}  // namespace inlay::detail::onnx
