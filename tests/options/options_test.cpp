#include <inlay/builder.hpp>
#include <inlay/inlay.hpp>

#include "tests/support/build.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

Status load_with(std::string_view json) {
  Builder builder;
  builder.output("y", relu(builder.input<float>("x", {builder.dimension("n"), 2})));
  INLAY_ASSIGN(const Runtime runtime, Runtime::create(json));
  return runtime.load(checked(builder.finish())).status();
}

TEST_CASE("options take comments, a byte-order mark, and dots or nesting") {
  const Options options =
      checked(Options().with("\xef\xbb\xbf"
                             R"({  // for the camera
    "backends": ["opencl", "cpu"], "precision": "fp16", "cpu.threads": 2, "limits": {"memory_bytes": 1e9},
    "shapes": {"input.1": [1, 3]}, "opencl": {"exclude": ["Conv"]} /* done */ })"));
  CHECK(options.backends == std::vector<std::string>{"opencl", "cpu"});
  CHECK(options.precision == Precision::fp16);
  CHECK(options.memory_limit_bytes == 1000000000);
  CHECK(options.shapes.at(0).first == "input.1");
  CHECK(options.settings.size() == 2);
}

TEST_CASE("a model's options are laid over the runtime's") {
  const Options base =
      checked(Options().with(R"({"fallback": false, "cpu": {"threads": 2, "gemm": "own"}})"));
  const Options merged = checked(base.with(R"({"cpu": {"threads": 1}})"));
  CHECK_FALSE(merged.fallback);
  REQUIRE(merged.settings.size() == 2);
  CHECK(merged.settings.back().first == "cpu.threads");
  CHECK(merged.settings.back().second.number == 1);
}

TEST_CASE("a wrong option is named, with the nearest right one") {
  const std::pair<const char*, const char*> mistakes[] = {
      {R"({"bakends": ["cpu"]})", "'bakends'; did you mean 'backends'"},
      {R"({"threads": 2})", "did you mean 'cpu.threads'"},
      {R"({"cpu": {"thread": 2}})", "'cpu.thread'; did you mean 'cpu.threads'"},
      {R"({"cpuu": {"threads": 2}})", "'cpuu.threads'; did you mean 'cpu.threads'"},
      {R"({"cache": {"dri": "x"}})", "did you mean 'cache.dir'"},
      {R"({"opencl": {"devise": "any"}})", has_opencl ? "did you mean 'opencl.device'" : nullptr},
      {R"({"backends": ["opengl"]})", "did you mean 'opencl'"},
      {R"({"backends": "cpu"})", "'backends' must be a list"},
      {R"({"backends": []})", "at least one"},
      {R"({"cpu": 2})", "'cpu' must be an object"},
      {R"({"cpu": {"threads": "two"}})", "'cpu.threads' must be a whole number"},
      {R"({"cpu": {"threads": 1.5}})", "'cpu.threads' must be a whole number"},
      {R"({"cpu": {"precision": "half"}})", "'cpu.precision' must be one of 'fp32', 'fp16', 'bf16'"},
      {R"({"generation": {"cache_precision": "bf16"}})", R"(must be "fp32" or "fp16")"},
      {R"({"fallback": "no"})", "'fallback' must be true or false"},
      {R"({"shapes": {"x": [1, -2]}})", "'shapes.x' must be a list of sizes"},
      {R"({"shapes": {"z": [1, 2]}})", "did you mean 'x'"},
      {R"({"shapes": {"x": [1, 3]}})", "[1, 3] for 'x', which is [?, 2]"},
      {R"({"fallback": true,})", "line 1, column 19"},
      {R"({"cpu": {"threads": 1}, "cpu": {"gemm": "own"}})", "the key 'cpu' twice"},
      {R"({"cache": {"fd": -1}})", "from 0 to 2147483647, not -1"},
      {R"({"$schema": 1})", "'$schema' must be a string"},
      {"[]", "must be a JSON object"},
  };
  for (const auto& [json, words] : mistakes) {
    INFO(json);
    if (words != nullptr) require_error(load_with(json), ErrorCode::invalid_option, words);
  }
  require_error(load_with(std::string(100000, '[')), ErrorCode::limit_exceeded, "nested");
}

}  // namespace
}  // namespace inlay::test
