#include "src/formats/tflite/operators.hpp"

#include <algorithm>

namespace inlay::detail::tflite {

std::vector<OperatorRule> supported_operators() {
  std::vector<OperatorRule> rules;
  for (const auto family :
       {control_rules(), decoder_rules(), detection_rules(), elementwise_rules(), image_rules(),
        indexing_rules(), mediapipe_rules(), product_rules(), random_rules(), recurrent_rules(),
        reduction_rules(), shape_rules(), signal_rules(), slice_rules(), stablehlo_rules()}) {
    rules.insert(rules.end(), family.begin(), family.end());
  }
  std::sort(rules.begin(), rules.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return rules;
}

}  // namespace inlay::detail::tflite
