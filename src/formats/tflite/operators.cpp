#include "src/formats/tflite/operators.hpp"

namespace inlay::detail::tflite {

std::vector<OperatorRule> supported_operators() {
  std::vector<OperatorRule> rules;
  rules.reserve(256);
  for (const auto family :
       {control_rules(), decoder_rules(), detection_rules(), elementwise_rules(), image_rules(),
        indexing_rules(), mediapipe_rules(), product_rules(), random_rules(), recurrent_rules(),
        reduction_rules(), shape_rules(), signal_rules(), slice_rules(), stablehlo_rules()}) {
    rules.insert(rules.end(), family.begin(), family.end());
  }
  return rules;
}

}  // namespace inlay::detail::tflite
