// Whether runtimes on OpenCL give back what they take, apart from what the driver keeps by itself.

#include <array>

#include "src/backends/opencl/backend.hpp"
#include "tests/memory/footprint.hpp"

#ifdef INLAY_PLAIN_HEAP
namespace inlay::test {
namespace {

namespace cl = detail::opencl;

const cl::Api& real() {
  static const cl::Api api = checked(cl::load_api());
  return api;
}

struct Build {
  std::string source, options;
};

std::vector<Build>
    builds;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

Result<cl::Api> noting_builds() {
  cl::Api api = real();
  api.clCreateProgramWithSource = [](cl_context context, cl_uint count, const char** texts, auto... rest) {
    builds.push_back({texts[0]});
    return real().clCreateProgramWithSource(context, count, texts, rest...);
  };
  api.clBuildProgram = [](cl_program program, cl_uint count, const cl_device_id* ids, const char* options,
                          auto... rest) {
    builds.back().options = options;
    return real().clBuildProgram(program, count, ids, options, rest...);
  };
  return api;
}

void build_without_inlay(cl_device_id device) {
  cl_context context = real().clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  for (const Build& build : builds) {
    const char* source = build.source.c_str();
    cl_program program = real().clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    REQUIRE(real().clBuildProgram(program, 1, &device, build.options.c_str(), nullptr, nullptr) ==
            CL_SUCCESS);
    real().clReleaseProgram(program);
  }
  real().clReleaseContext(context);
}

TEST_CASE("200 runtimes on OpenCL leave memory and descriptors flat") {
  const Graph graph = squaring();
  const AnyTensor x = floats({2}, {2, 3});
  const auto load_and_run = [&](const Runtime& runtime) {
    const Model model = checked(runtime.load(graph));
    REQUIRE(elements_of(checked(model.run({{"x", x}}))[0]) == Numbers{4, 9});
  };
  // While this one lives, the driver keeps its compiler between the others, whatever tests ran before.
  Runtime lasting = checked(Runtime::create(only_on("opencl")));
  require(lasting.remove_backend("opencl"));
  require(lasting.add_backend(cl::make_backend(noting_builds)));
  load_and_run(lasting);
  REQUIRE(!builds.empty());

  // PoCL keeps 1 to 3 kB of each program that it builds. That every object of the driver's is released is
  // counted in opencl_test.cpp.
  cl_device_id device = checked(cl::choose_device(cl::list_devices(real()), "any")).id;
  // Its compiler's tables also grow in lumps, which fall in some stretches, whereas a leak is in all.
  constexpr int rounds = 20;
  const auto kept_by = [](const auto& work) {
    const auto [before, after] = repeat(rounds, work);
    return after.heap_bytes - before.heap_bytes;
  };
  std::array<std::ptrdiff_t, 10> drivers_own{};
  std::array<std::ptrdiff_t, 10> with_inlay{};
  const Footprint first;
  for (std::size_t i = 0; i < with_inlay.size(); ++i) {
    drivers_own[i] = kept_by([&] { build_without_inlay(device); });
    with_inlay[i] = kept_by([&] { load_and_run(checked(Runtime::create(only_on("opencl")))); });
  }
  std::ranges::sort(drivers_own);
  std::ranges::sort(with_inlay);
  CAPTURE(drivers_own, with_inlay);
  // The lowest of each may hold a block that it frees only once.
  CHECK(with_inlay[1] <= drivers_own[1] + rounds * 512);
  check_same_handles(first, Footprint());
}

}  // namespace
}  // namespace inlay::test
#endif
