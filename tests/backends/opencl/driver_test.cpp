// The back end against a driver that is absent, counted, or made to fail.

#include <future>
#include <tuple>

#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/backend.hpp"
#include "src/backends/opencl/exec/launch.hpp"
#include "src/backends/opencl/nvidia/trial.hpp"
#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

const Api& real() {
  static const Api api = load_api().value();
  return api;
}

bool is_nvidia() {
  return choose_device(list_devices(real()), "any").value().has_extension("cl_nv_device_attribute_query");
}

struct Calls {
  int builds = 0;
  int arguments = 0;
  int buffers = 0;
  int launches = 0;
  int events = 0;
  int waits = 0;
  cl_event terminated = nullptr;
  int until_failure = -1;  ///< Calls that succeed before one fails; below zero, none does.

  bool fails() { return until_failure-- == 0; }
};

Calls calls;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

/// Counts a call in `counter`, and passes it on unless it is the one to fail.
template <auto entry, int Calls::*counter = nullptr, class... Arguments>
cl_int watched(Arguments... arguments) {
  if constexpr (counter != nullptr) ++(calls.*counter);
  return calls.fails() ? CL_OUT_OF_RESOURCES : (real().*entry)(arguments...);
}

Result<Api> watched_api() {
  Api api = real();
  api.clSetKernelArg = watched<&Api::clSetKernelArg, &Calls::arguments>;
  api.clFinish = watched<&Api::clFinish, &Calls::waits>;
  api.clEnqueueReadBuffer = watched<&Api::clEnqueueReadBuffer>;
  api.clEnqueueWriteBuffer = watched<&Api::clEnqueueWriteBuffer>;
  api.clBuildProgram = watched<&Api::clBuildProgram, &Calls::builds>;
  api.clEnqueueNDRangeKernel = [](auto... arguments) {
    calls.events += std::get<sizeof...(arguments) - 1>(std::tuple(arguments...)) != nullptr ? 1 : 0;
    return watched<&Api::clEnqueueNDRangeKernel, &Calls::launches>(arguments...);
  };
  api.clCreateBuffer = [](cl_context context, cl_mem_flags flags, std::size_t size, void* from,
                          cl_int* code) -> cl_mem {
    ++calls.buffers;
    if (!calls.fails()) return real().clCreateBuffer(context, flags, size, from, code);
    *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return nullptr;
  };
  return api;
}

Runtime runtime_over(Result<Api> (*load)(), const char* options = built_at_load) {
  calls = {};
  Runtime runtime = Runtime::create(options).value();
  REQUIRE(runtime.remove_backend("opencl").ok());
  REQUIRE(runtime.add_backend(make_backend(load)).ok());
  return runtime;
}

/// Two launches over a sequence of any length.
Case embedding(std::int64_t tokens) {
  Case c;
  const ValueId ids = c.fed_input(random_tensor(DataType::i64, {tokens}, 1, 0, 9), nullptr, true);
  c.expose(c.add(op::Softmax{}, {c.add(op::Gather{}, {c.random_constant({10, 8}), ids})}));
  return c;
}

TEST_CASE("without a driver, the model falls back or the error says why") {
  const auto absent = []() -> Result<Api> { return fail(ErrorCode::unavailable, "no loader here"); };
  const Case c = embedding(3);
  const Result<Model> refused = runtime_over(absent).load(c.built());
  REQUIRE(!refused.ok());
  CHECK(refused.error().message.find("no loader here") != std::string::npos);
  const Model model = runtime_over(absent, R"({"backends": ["opencl"]})").load(c.built()).value();
  CHECK(model.info().nodes[0].backend != "opencl");
}

TEST_CASE("a device is chosen by kind, index or name") {
  const std::vector<DeviceProfile> devices = {{.name = "pthread-1"},
                                              {.name = "GeForce RTX 4090", .is_gpu = true}};
  for (const char* choice : {"gpu", "any", "1", "geforce", "4090"}) {
    CHECK(choose_device(devices, choice).value().is_gpu);
  }
  CHECK(!choose_device({devices[0]}, "any").value().is_gpu);
  for (const char* choice : {"gpu", "1", "radeon"}) {
    const Result<DeviceProfile> none = choose_device({devices[0]}, choice);
    REQUIRE(!none.ok());
    CHECK(none.error().message.find("0: pthread-1") != std::string::npos);
  }
}

TEST_CASE("wrong options are refused by name") {
  for (const char* options : {R"({"opencl": {"device": -1}})", R"({"opencl": {"device": true}})"}) {
    const Result<Model> model = shared_runtime().load(embedding(3).built(), options);
    REQUIRE(!model.ok());
    CHECK(model.error().message.find("opencl.device") != std::string::npos);
  }
}

TEST_CASE("a warm run only launches and waits once, and a new length compiles nothing") {
  const Case c = embedding(5);
  Runner runner = runtime_over(watched_api).load(c.built()).value().runner().value();
  for (int warm_up = 0; warm_up < 2; ++warm_up) REQUIRE(run(runner, c.fed()).empty());

  calls = {};
  REQUIRE(runner.run().ok());
  CHECK(calls.launches == 2);
  CHECK(calls.waits == 1);
  CHECK(calls.arguments + calls.buffers == 0);
  CHECK(calls.events == (is_nvidia() ? 0 : calls.launches));

  const Case longer = embedding(300);
  REQUIRE(run(runner, longer.fed()).empty());
  CHECK(calls.builds == 0);
  CHECK(relative_error(runner.output(0).value(), longer.oracle().value()[0]) < 1e-5);
}

constexpr int small_layers = 15;

/// Two kernels a layer.
Case small_network(std::int64_t rows, bool hide_sizes) {
  Case c;
  ValueId x = c.fed_input(random_tensor(DataType::f32, {rows, 48}, 1), nullptr, hide_sizes);
  for (int layer = 0; layer < small_layers; ++layer) {
    const ValueId product = c.add(op::MatMul{}, {x, c.random_constant({48, 48})});
    x = c.add(op::Normalize{}, {product, c.random_constant({48}), c.random_constant({48})});
  }
  c.expose(x);
  return c;
}

TEST_CASE("many small layers are few launches where the device has chains, at a new length too") {
  const bool hide_sizes = GENERATE(false, true);
  const Case first = small_network(300, hide_sizes);
  Runner runner = runtime_over(watched_api).load(first.built()).value().runner().value();
  if (hide_sizes) REQUIRE(run(runner, first.fed()).empty());

  const Case c = small_network(hide_sizes ? 21 : 300, hide_sizes);
  calls = {};
  REQUIRE(run(runner, c.fed()).empty());
  CHECK(calls.builds == 0);
  if (choose_device(list_devices(real()), "any").value().batching != nullptr) {
    CHECK(calls.launches == 2);
  } else {
    CHECK(calls.launches >= 2 * small_layers);
  }
  CHECK(relative_error(runner.output(0).value(), c.oracle().value()[0]) < 1e-4);
}

TEST_CASE("runs give the same bits before and after the builds in the background") {
  const Case c = small_network(300, false);
  Runner runner = Runtime::create(only_opencl).value().load(c.built()).value().runner().value();
  const AnyTensor want =
      runtime_over(load_api).load(c.built()).value().run({{"input0", c.fed()[0]}}).value()[0];
  REQUIRE(relative_error(want, c.oracle().value()[0]) < 1e-4);
  for (bool was_warm = false; !was_warm;) {
    was_warm = runner.is_warm();
    REQUIRE(run(runner, c.fed()).empty());
    REQUIRE(relative_error(runner.output(0).value(), want) == 0);
  }
}

// Oclgrind runs one kernel at a time, and asserts so.
TEST_CASE("runners that share the device keep their own answers", "[no-oclgrind]") {
  const Case c = small_network(300, false);
  const Model model = load_on_device(c);
  const AnyTensor want = c.oracle().value()[0];
  const auto count_right = [&] {
    int right = 0;
    for (int turn = 0; turn < 20; ++turn) {
      const auto got = model.run({{"input0", c.fed()[0]}});
      right += got && relative_error((*got)[0], want) < 1e-4 ? 1 : 0;
    }
    return right;
  };
  std::array<std::future<int>, 4> threads;
  for (auto& thread : threads) thread = std::async(std::launch::async, count_right);
  for (auto& thread : threads) CHECK(thread.get() == 20);
}

TEST_CASE("each driver call fails in turn: an error or the right answer, and the next run is right") {
  const Case c = embedding(5);
  const AnyTensor wanted = c.oracle().value()[0];
  const Runtime runtime = runtime_over(watched_api);
  int errors = 0;
  for (int failing = 0; calls.until_failure < 0; ++failing) {
    INFO("call " << failing);
    calls.until_failure = failing;
    Result<Model> model = runtime.load(c.built());
    Result<Runner> runner = model ? model->runner() : model.status();
    if (!runner) {
      ++errors;
      continue;
    }
    if (!run(*runner, c.fed()).empty()) {
      ++errors;
      REQUIRE(run(*runner, c.fed()).empty());
    }
    CHECK(relative_error(runner->output(0).value(), wanted) < 1e-5);
  }
  CHECK(errors > 20);
}

// The command is dropped, and only its event says so: the enqueueing, clFinish and later commands all
// succeed.
template <auto entry, class... Arguments>
cl_int terminable(cl_command_queue queue, Arguments... arguments) {
  if (!calls.fails()) return (real().*entry)(queue, arguments...);
  cl_event* const event = std::get<sizeof...(arguments) - 1>(std::tuple(arguments...));
  const cl_int code = real().clEnqueueMarkerWithWaitList(queue, 0, nullptr, event);
  real().clFinish(queue);
  calls.terminated = event != nullptr ? *event : nullptr;
  return code;
}

Result<Api> terminating_api() {
  Api api = real();
  api.clEnqueueNDRangeKernel = terminable<&Api::clEnqueueNDRangeKernel>;
  api.clEnqueueReadBuffer = terminable<&Api::clEnqueueReadBuffer>;
  api.clEnqueueWriteBuffer = terminable<&Api::clEnqueueWriteBuffer>;
  api.clGetEventInfo = [](cl_event event, cl_event_info key, std::size_t size, void* to,
                          std::size_t* needed) {
    if (event != calls.terminated) return real().clGetEventInfo(event, key, size, to, needed);
    calls.terminated = nullptr;
    *static_cast<cl_int*>(to) = CL_OUT_OF_RESOURCES;
    return CL_SUCCESS;
  };
  return api;
}

TEST_CASE("each command ends abnormally in turn: that run fails, and the next is right") {
  if (is_nvidia()) SKIP("NVIDIA's driver reports such a command through clFinish");
  const Case c = embedding(5);
  Runner runner = runtime_over(terminating_api).load(c.built()).value().runner().value();
  REQUIRE(run(runner, c.fed()).empty());
  // An upload, two launches, and the downloads of the result and of the flag for bad indices.
  for (int failing = 0; failing < 5; ++failing) {
    INFO("command " << failing);
    calls.until_failure = failing;
    const Status failed = runner.run();
    REQUIRE(!failed.ok());
    CHECK(failed.error().code == ErrorCode::device);
    CHECK(failed.error().message.find("CL_OUT_OF_RESOURCES") != std::string::npos);
    REQUIRE(runner.run().ok());
    CHECK(relative_error(runner.output(0).value(), c.oracle().value()[0]) < 1e-5);
  }
}

TEST_CASE("a queue that is seldom waited for remembers a command that ended abnormally long ago") {
  if (is_nvidia()) SKIP("NVIDIA's driver reports such a command through clFinish");
  calls = {};
  const auto context =
      Context::create(terminating_api().value(), choose_device(list_devices(real()), "any").value()).value();
  Queue queue = Queue::create(context).value();
  const Memory memory = context->allocate(4).value();
  const std::array<std::byte, 4> bytes{};
  calls.until_failure = 1;
  for (int command = 0; command < 1100; ++command) REQUIRE(queue.write(memory.buffer, bytes, true).ok());
  CHECK(calls.terminated == nullptr);
  CHECK(!queue.finish().ok());
  CHECK(queue.finish().ok());
}

TEST_CASE("on a device with chains, one that gives up fails its run and leaves the context usable") {
  const DeviceProfile device = choose_device(list_devices(real()), "any").value();
  if (device.batching == nullptr) SKIP("the device has no chains");
  const auto context = Context::create(real(), device).value();
  const Result<bool> hasty = chain_agrees_with_launches(context, {.patience = 0});
  REQUIRE(!hasty.ok());
  CHECK(hasty.error().message.find("gave up") != std::string::npos);
  for (const bool draws : {false, true})
    CHECK(chain_agrees_with_launches(context, {.always_draws_tickets = draws}).value());
}

TEST_CASE("kernels keep to a device's limit on work-groups") {
  constexpr std::size_t limit = 24;
  const auto small_groups = []() -> Result<Api> {
    Api api = real();
    api.clGetDeviceInfo = [](cl_device_id id, cl_device_info key, std::size_t size, void* to,
                             std::size_t* needed) {
      const cl_int code = real().clGetDeviceInfo(id, key, size, to, needed);
      if (key == CL_DEVICE_MAX_WORK_GROUP_SIZE) *static_cast<std::size_t*>(to) = limit;
      return code;
    };
    api.clEnqueueNDRangeKernel = [](cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                                    const std::size_t* origin, const std::size_t* global,
                                    const std::size_t* local, auto... events) -> cl_int {
      if (local[0] * local[1] * local[2] > limit) return CL_INVALID_WORK_GROUP_SIZE;
      return real().clEnqueueNDRangeKernel(queue, kernel, axes, origin, global, local, events...);
    };
    return api;
  };
  Case c;
  const ValueId x = c.random_input({40, 300});
  c.expose(c.add(op::Softmax{}, {x}));
  c.expose(c.add(op::Reduce{op::ReduceFunction::max}, {x, c.integers({0})}));
  c.expose(c.add(op::Transpose{}, {x}));
  Runner runner = runtime_over(small_groups).load(c.built()).value().runner().value();
  REQUIRE(run(runner, c.fed()).empty());
  const std::vector<AnyTensor> wanted = c.oracle().value();
  for (std::size_t i = 0; i < wanted.size(); ++i)
    CHECK(relative_error(runner.output(i).value(), wanted[i]) < 1e-5);
}

TEST_CASE("division by multiplying is exact up to 2^31") {
  for (const std::uint32_t d : {1U, 2U, 3U, 7U, 641U, 65535U, 65536U, 1000000007U, 2147483647U}) {
    const cl_uint4 magic = divisor(d);
    for (const std::uint32_t n :
         {0U, 1U, d - 1, d, 2147483647U / d * d - 1, 2147483647U / d * d, 2147483647U}) {
      const auto high = static_cast<std::uint32_t>(std::uint64_t{n} * magic.s[1] >> 32);
      CHECK((high + n) >> magic.s[2] == n / d);
    }
  }
}

}  // namespace
}  // namespace inlay::test
