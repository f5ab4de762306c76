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
  // How much drifts, so the two take turns. The median leaves out a block that it takes or frees only once.
  constexpr int rounds = 40;
  std::array<std::ptrdiff_t, 5> excesses{};
  const Footprint first;
  for (std::ptrdiff_t& excess : excesses) {
    const auto [bare, after_bare] = repeat(rounds, [&] { build_without_inlay(device); });
    const auto [before, after] =
        repeat(rounds, [&] { load_and_run(checked(Runtime::create(only_on("opencl")))); });
    excess = (after.heap_bytes - before.heap_bytes) - (after_bare.heap_bytes - bare.heap_bytes);
  }
  std::ranges::sort(excesses);
  CHECK(excesses[2] <= rounds * 512);
  check_same_handles(first, Footprint());
}

}  // namespace
}  // namespace inlay::test
#endif
