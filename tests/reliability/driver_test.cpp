// Every entry of the OpenCL function table is wrapped, so that a new one cannot be left out.

#include <algorithm>
#include <set>
#include <tuple>

#include "src/backends/opencl/backend.hpp"
#include "tests/reliability/workloads.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

using detail::opencl::Api;

struct Driver {
  Api real = detail::opencl::load_api().value();
  int until_failure = -1;  ///< Calls that succeed before one fails; below zero, none does.
  int references = 0;      ///< To objects of every kind.
  std::set<std::string_view> failed;
};

Driver& driver() {
  static Driver state;
  return state;
}

template <auto entry, class Function>
struct Wrapper;

template <auto entry, class Returned, class... Arguments>
struct Wrapper<entry, Returned(CL_API_CALL*)(Arguments...)> {
  static inline std::string_view name;

  static Returned CL_API_CALL call(Arguments... arguments) {
    Driver& state = driver();
    const bool fails = state.until_failure-- == 0;
    if (fails) state.failed.insert(name);
    const auto last = std::get<sizeof...(arguments) - 1>(std::tuple(arguments...));
    using Last = std::remove_const_t<decltype(last)>;
    if constexpr (std::is_pointer_v<Returned>) {
      if constexpr (std::is_same_v<Last, cl_int*>) {
        if (fails && last != nullptr) *last = CL_OUT_OF_RESOURCES;
      }
      const Returned made = fails ? nullptr : (state.real.*entry)(arguments...);
      if (made != nullptr && !std::is_same_v<Returned, void*>) ++state.references;
      return made;
    } else {
      // Nothing could be done about a reference that the driver will not take back.
      const bool releases = name.starts_with("clRelease");
      const cl_int code = fails && !releases ? CL_OUT_OF_RESOURCES : (state.real.*entry)(arguments...);
      if (code != CL_SUCCESS) return code;
      state.references += releases ? -1 : name.starts_with("clRetain") ? 1 : 0;
      if constexpr (std::is_same_v<Last, cl_event*>) state.references += last != nullptr ? 1 : 0;
      return fails ? CL_OUT_OF_RESOURCES : code;
    }
  }
};

template <auto entry>
void wrap(Api& api, std::string_view name) {
  using Wrapped = Wrapper<entry, std::remove_reference_t<decltype(api.*entry)>>;
  Wrapped::name = name;
  if (api.*entry != nullptr) api.*entry = Wrapped::call;
}

Result<Api> failing_api() {
  Api api = driver().real;
#define INLAY_WRAP(name) wrap<&Api::name>(api, #name);
  INLAY_OPENCL_FUNCTIONS(INLAY_WRAP)
#undef INLAY_WRAP
  // It is polled while PoCL's workers finish, so counting it would number the other calls anew each time.
  api.clGetCommandQueueInfo = driver().real.clGetCommandQueueInfo;
  return api;
}

Runtime runtime_over_failing_driver() {
  Runtime runtime = checked(Runtime::create());
  require(runtime.remove_backend("opencl"));
  require(runtime.add_backend(detail::opencl::make_backend(failing_api)));
  return runtime;
}

/// Repeats `attempt` with a later call failing each time, until it gets through without meeting the failure.
void fail_each_call(FunctionRef<void()> attempt) {
  Driver& state = driver();
  const int held = state.references;
  state.failed.clear();
  for (int failing = 0; state.until_failure < 0; ++failing) {
    INFO("call " << failing);
    state.until_failure = failing;
    attempt();
    CHECK(state.references == held);
  }
  state.until_failure = -1;
}

void check_failed(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    INFO(name);
    CHECK(driver().failed.contains(name));
  }
}

TEST_CASE("each OpenCL call fails in turn, from finding a device to closing it", "[opencl]") {
  const Workload workload = tiny_workload();
  Options options = options_for("opencl");
  options.fallback = false;
  std::size_t errors = 0;
  fail_each_call([&] { errors += workload.exercise(runtime_over_failing_driver(), options).size(); });
  CHECK(errors > 0);
  check_failed(
      {"clGetPlatformIDs", "clCreateContext", "clBuildProgram", "clReleaseProgram", "clReleaseContext"});
}

TEST_CASE("each OpenCL call fails in turn, through load, run and unload", "[opencl]") {
  const Runtime runtime = runtime_over_failing_driver();
  const Options options = options_for("opencl");
  int fallbacks = 0;
  for (const Workload& workload : {float_workload(), stateful_workload()}) {
    // While one model lives the runtime keeps its programs, which no attempt then has to build again.
    const Model keeper = checked(runtime.load(workload.graph(), options));
    std::vector<std::string> usual;
    REQUIRE(workload.exercise(runtime, options, &usual).empty());
    REQUIRE(std::count(usual.begin(), usual.end(), "opencl") >= 3);
    fail_each_call([&] {
      std::vector<std::string> placed;
      workload.exercise(runtime, options, &placed);
      fallbacks += placed != usual ? 1 : 0;
    });
    check_failed({"clCreateBuffer", "clSetKernelArg", "clEnqueueNDRangeKernel", "clEnqueueReadBuffer",
                  "clFinish", "clGetEventProfilingInfo", "clReleaseMemObject"});
  }
  CHECK(fallbacks > 0);
}

}  // namespace
}  // namespace inlay::test
