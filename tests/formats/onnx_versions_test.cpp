#include "src/formats/onnx/versions.hpp"
#include "tests/support/catch.hpp"

namespace inlay::detail::onnx {

TEST_CASE("an operator keeps its version until an opset changes it") {
  CHECK(operator_version("", "Relu", 13) == 13);
  CHECK(operator_version("", "Relu", 29) == 14);
  CHECK(operator_version("", "Gemm", 28) == 13);
  CHECK(operator_version("", "Gemm", 29) == 29);
  CHECK(operator_version("", "Scatter", 29) == 11);
  CHECK(operator_version("ai.onnx.ml", "LabelEncoder", 3) == 2);
  CHECK(operator_version("com.microsoft", "Gelu", 29) == 1);
}

TEST_CASE("no domain is implemented beyond what its table lists") {
  for (const char* domain : {"", "ai.onnx.ml", "ai.onnx.preview", "com.microsoft"})
    CHECK(implemented_opset(domain) <= newest_opset(domain));
}

}  // namespace inlay::detail::onnx
