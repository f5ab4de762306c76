#include <inlay/detail/load/services.hpp>
#include <inlay/ops/elementwise.hpp>

#include "src/formats/inlay/operators.hpp"
#include "src/formats/onnx/operators.hpp"

namespace inlay::detail {

std::vector<std::string> known_operator_names() {
  std::vector<std::string> names;
  for (const onnx::Operator& known : onnx::operators()) names.emplace_back(known.name);
  for (const Op& known : store::storable_operators()) names.emplace_back(known.label());
  for (int function = 0; function <= *store::last_enumerator(op::Unary::traits.name, "function"); ++function)
    names.emplace_back(Activation{static_cast<UnaryFunction>(function)}.label());
  for (int function = 0; function <= *store::last_enumerator(op::Binary::traits.name, "operation");
       ++function)
    names.emplace_back(op::Binary{static_cast<BinaryFunction>(function)}.label());
  return names;
}

}  // namespace inlay::detail
