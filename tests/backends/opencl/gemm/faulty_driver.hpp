#pragma once

#include "src/backends/opencl/backend.hpp"
#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {

inline const detail::opencl::Api& real_driver() {
  static const detail::opencl::Api api = detail::opencl::load_api().value();
  return api;
}

/// A runtime that prefers `opencl` over this driver, and may fall back.
inline Runtime runtime_with(Result<detail::opencl::Api> (*driver)()) {
  Runtime runtime = Runtime::create(R"({"backends": ["opencl"], "opencl": {"device": "any"}})").value();
  REQUIRE(runtime.remove_backend("opencl").ok());
  REQUIRE(runtime.add_backend(detail::opencl::make_backend(driver)).ok());
  return runtime;
}

inline detail::opencl::Shared<cl_context> new_context(cl_device_id device) {
  return {real_driver().clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr),
          real_driver().clReleaseContext};
}

/// A runtime that has only `opencl`, on this driver and in the test's own context.
inline Runtime attached_runtime(Result<detail::opencl::Api> (*driver)(),
                                const detail::opencl::Attachment& attachment) {
  Runtime runtime = Runtime::create(only_opencl).value();
  REQUIRE(runtime.remove_backend("opencl").ok());
  REQUIRE(runtime.add_backend(detail::opencl::make_backend(driver, attachment)).ok());
  return runtime;
}

inline void check_answers(const Model& model, const Case& c, double tolerance = 1e-5) {
  Runner runner = model.runner().value();
  REQUIRE(run(runner, c.fed()).empty());
  const std::vector<AnyTensor> wanted = c.oracle().value();
  for (std::size_t i = 0; i < wanted.size(); ++i)
    CHECK(relative_error(runner.output(i).value(), wanted[i]) <= tolerance);
}

/// The model is right, and its one node left the device for a reason that says `why`.
inline void check_fallback(const Runtime& runtime, const Case& c, const std::string& why,
                           const char* json = "{}") {
  Options options = runtime.options().with(json).value();
  const Model model = runtime.load(c.built(), options).value();
  const NodeInfo node = model.info().nodes.at(0);
  CHECK(node.backend != "opencl");
  INFO(node.reason);
  CHECK(node.reason.find(why) != std::string::npos);
  check_answers(model, c);
  options.fallback = false;
  const Result<Model> refused = runtime.load(c.built(), options);
  REQUIRE_FALSE(refused.ok());
  CHECK(refused.error().message.find(why) != std::string::npos);
}

}  // namespace inlay::test
