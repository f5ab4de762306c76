// Command buffers, on a driver that has them and is made to say that it is a GPU.

#include <chrono>
#include <cstring>
#include <thread>

#include <inlay/opencl.hpp>
#include <inlay/ops/blocks.hpp>

#include "tests/backends/opencl/gemm/faulty_driver.hpp"
#include "tests/generate/decoders.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

using Enqueue = cl_int(CL_API_CALL*)(cl_uint, cl_command_queue*, void*, cl_uint, const cl_event*, cl_event*);

struct Driver {
  enum class Replay : std::uint8_t { works, does_nothing, is_refused } replay = Replay::works;
  int launches = 0;
  int replays = 0;
  Enqueue enqueue = nullptr;
};

Driver driver;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

Result<Api> api() {
  Api api = real_driver();
  api.clGetDeviceInfo = [](cl_device_id id, cl_device_info key, std::size_t size, void* to, auto needed) {
    const cl_int code = real_driver().clGetDeviceInfo(id, key, size, to, needed);
    if (key == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(to) = CL_DEVICE_TYPE_GPU;
    return code;
  };
  api.clEnqueueNDRangeKernel = [](auto... all) {
    return ++driver.launches, real_driver().clEnqueueNDRangeKernel(all...);
  };
  api.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id platform, const char* name) {
    void* const real = real_driver().clGetExtensionFunctionAddressForPlatform(platform, name);
    if (std::strcmp(name, "clEnqueueCommandBufferKHR") != 0) return real;
    driver.enqueue = reinterpret_cast<Enqueue>(real);
    const Enqueue counted = [](auto... all) -> cl_int {
      if (driver.replay == Driver::Replay::is_refused) return CL_INVALID_OPERATION;
      ++driver.replays;
      return driver.replay == Driver::Replay::works ? driver.enqueue(all...) : CL_SUCCESS;
    };
    return reinterpret_cast<void*>(counted);
  };
  return api;
}

Runtime replaying_runtime() {
  driver = {};
  if (!choose_device(list_devices(real_driver()), "any").value().has_extension("cl_khr_command_buffer"))
    SKIP("this driver has no command buffers");
  return runtime_with(api);
}

constexpr int layers = 20;

void add_layers(Case& c, ValueId x) {
  for (int layer = 0; layer < layers; ++layer)
    x = c.add(op::Normalize{.rms = layer % 2 == 0}, {x, c.random_constant({32}, 0.5, 1)});
  c.expose(x);
}

/// The driver's counts are of the last run. Other inputs come between, which a stale result would show.
void check_runs(Runner& runner, const Case& c) {
  const AnyTensor wanted = c.oracle().value()[0];
  for (unsigned round = 0; round < 3; ++round) {
    REQUIRE(run(runner, {random_tensor(DataType::f32, c.fed()[0].shape(), round + 7)}).empty());
    driver.launches = driver.replays = 0;
    REQUIRE(run(runner, c.fed()).empty());
    CHECK(relative_error(runner.output(0).value(), wanted) <= 1e-5);
  }
}

TEST_CASE("launches that repeat are replayed", "[no-oclgrind]") {
  const Runtime runtime = replaying_runtime();
  Case c;
  SECTION("norms") { add_layers(c, c.random_input({4, 32})); }
  SECTION("a token's product with 4-bit weights") {
    const op::BlockFormat format{4, 32, 64};
    std::vector<ValueId> inputs(op::block_levels + 1, no_value);
    inputs[op::product_x] = c.random_input({1, 64});
    inputs[op::block_codes] = c.constant(random_tensor(DataType::u8, {32, format.row_bytes()}, 1, 0, 255));
    inputs[op::block_scales] = c.random_constant({32, format.blocks()});
    add_layers(c, c.add(op::BlockMatMul{format}, inputs));
  }
  Runner runner = runtime.load(c.built(), only_opencl).value().runner().value();
  check_runs(runner, c);
  CHECK(driver.launches == 0);
  CHECK(driver.replays == 3);
}

TEST_CASE("a driver whose replays fail sends launches one by one", "[no-oclgrind]") {
  const Runtime runtime = replaying_runtime();
  Case c;
  add_layers(c, c.random_input({4, 32}));
  Driver::Replay later = Driver::Replay::is_refused;
  SECTION("in their trial") { later = driver.replay = Driver::Replay::does_nothing; }
  SECTION("later") {}
  Runner runner = runtime.load(c.built(), only_opencl).value().runner().value();
  driver.replay = later;
  check_runs(runner, c);
  CHECK(driver.launches == layers);
}

TEST_CASE("a decoder's tokens are replayed while its cache grows", "[no-oclgrind]") {
  const Runtime runtime = replaying_runtime();
  const SmallDecoder decoder(decoder_forms[0]);
  Options options = runtime.options().with(only_opencl).value();
  options.generation = true;
  const auto tokens_of = [&](const Model& model) {
    Generator generator = decoder.generator(model);
    require(generator.append(Tokens{3, 1, 4, 1, 5}));
    checked(generator.generate({.count = 8}));
    driver.launches = driver.replays = 0;
    return checked(generator.generate({.count = 20}))[0];
  };
  const Tokens wanted = tokens_of(decoder.load("cpu"));
  CHECK(tokens_of(runtime.load(decoder.built(), options).value()) == wanted);
  CHECK(driver.replays >= 20);
  CHECK(driver.launches <= driver.replays);
}

TEST_CASE("no recording keeps a buffer that has been unbound", "[no-oclgrind]") {
  const Runtime runtime = replaying_runtime();
  const DeviceProfile device = choose_device(list_devices(api().value()), "any").value();
  const Shared<cl_context> context = new_context(device.id);
  const Runtime attached = attached_runtime(api, {context, nullptr, {device}});
  Case c;
  add_layers(c, c.random_input({4, 32}));
  Runner runner = attached.load(c.built()).value().runner().value();

  AnyTensor x = c.fed()[0];
  const Handle<cl_mem> buffer(
      real_driver().clCreateBuffer(context.get(), CL_MEM_COPY_HOST_PTR, x.bytes(), x.data(), nullptr),
      {real_driver().clReleaseMemObject});
  require(runner.bind("input0", opencl::tensor(buffer.get(), DataType::f32, x.shape())));
  for (int round = 0; round < 4; ++round) {
    driver.launches = driver.replays = 0;
    require(runner.run());
  }
  CHECK(relative_error(runner.output(0).value(), c.oracle().value()[0]) <= 1e-5);
  CHECK(driver.launches == 0);
  const auto references = [&] {
    cl_uint count = 0;
    real_driver().clGetMemObjectInfo(buffer.get(), CL_MEM_REFERENCE_COUNT, sizeof count, &count, nullptr);
    return count;
  };
  CHECK(references() > 2);
  require(runner.bind("input0", AnyView(x)));
  // A driver's worker may drop its own reference a little after the run.
  for (int look = 0; look < 1000 && references() > 1; ++look)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  CHECK(references() == 1);
}

}  // namespace
}  // namespace inlay::test
