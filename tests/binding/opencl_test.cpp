// Sharing a context, a queue, buffers and events with the OpenCL back end; and what it asks of a driver that
// is recorded, and made to seem to have extensions that no driver here has.

#include <algorithm>
#include <optional>

#include <inlay/memory/policies.hpp>
#include <inlay/opencl.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/backend.hpp"
#include "src/platform/library_names.hpp"
#include "src/platform/shared_library.hpp"
#include "tests/memory/fixtures.hpp"

#if defined(__linux__)
#include "tests/binding/shared_page.hpp"
#endif

namespace inlay::test {
namespace {

namespace cl = detail::opencl;
using Words = std::vector<std::string>;

const cl::Api& real() {
  static const cl::Api api = checked(cl::load_api());
  return api;
}

/// A call that an application makes and Inlay does not.
#define LOADER(name)                                                                                    \
  checked(detail::platform::SharedLibrary::open_installed(detail::platform::library_names().opencl[0])) \
      .find<decltype(name)>(#name)

/// An application with its own context and queue.
struct Host {
  Host() {
    device = checked(cl::choose_device(cl::list_devices(real()), "any")).id;
    context = {real().clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr),
               {real().clReleaseContext}};
    queue = new_queue();
    require(opencl::attach(runtime, context.get(), queue.get()));
  }

  cl::Handle<cl_command_queue> new_queue(cl_command_queue_properties properties = 0) const {
    return {real().clCreateCommandQueue(context.get(), device, properties, nullptr),
            {real().clReleaseCommandQueue}};
  }
  cl::Handle<cl_mem> buffer(const Numbers& elements, cl_mem_flags flags = CL_MEM_READ_WRITE) const {
    AnyTensor data = floats({std::ssize(elements)}, elements);
    return {real().clCreateBuffer(context.get(), flags | CL_MEM_COPY_HOST_PTR, data.bytes(), data.data(),
                                  nullptr),
            {real().clReleaseMemObject}};
  }
  Numbers read(const cl::Handle<cl_mem>& from, std::int64_t count) const {
    Tensor<float> data({count});
    REQUIRE(real().clEnqueueReadBuffer(queue.get(), from.get(), CL_TRUE, 0, count * sizeof(float),
                                       data.data(), 0, nullptr, nullptr) == CL_SUCCESS);
    return elements_of(data);
  }
  Runner runner(const Graph& graph, std::string_view json = {}) const {
    return checked(checked(runtime.load(graph, json)).runner());
  }

  cl_device_id device = nullptr;
  cl::Handle<cl_context> context;
  cl::Handle<cl_command_queue> queue;
  Runtime runtime = checked(Runtime::create(R"({"backends": ["opencl"], "fallback": false})"));
};

ExternalTensor vector_in(const cl::Handle<cl_mem>& buffer, std::int64_t count, std::size_t offset = 0) {
  return opencl::tensor(buffer.get(), DataType::f32, {count}, offset);
}

cl::Handle<cl_event> own(cl_event event) { return {event, {real().clReleaseEvent}}; }

bool is_complete(const cl::Handle<cl_event>& event) {
  cl_int state = CL_QUEUED;
  LOADER(clGetEventInfo)(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
  return state == CL_COMPLETE;
}

TEST_CASE("the application's buffers are used in place, at offsets, and bound again at every run") {
  const Host host;
  Runner runner = host.runner(squaring());
  runner.forbid_copies();
  for (const double value : {2, 3, 4}) {
    Numbers elements(100, -1);
    elements[32] = value;
    // Each is freed before the next is made, which may then have the same handle.
    const auto buffer = host.buffer(elements);
    require(runner.bind("x", vector_in(buffer, 3, 128)));
    require(runner.bind("y", vector_in(buffer, 3, 256)));
    CHECK(!checked(runner.binding("x")).copies);
    CHECK(checked(runner.binding("y")).source == MemorySource::device);
    require(runner.run());
    elements[64] = value * value;
    elements[65] = elements[66] = 1;
    CHECK(host.read(buffer, 100) == elements);
    CHECK(elements_of(checked(runner.output("y"))) == Numbers{value * value, 1, 1});
  }
}

TEST_CASE("kernels write nothing around an output of an odd size") {
  Case g;
  const ValueId image = g.random_input({1, 5, 7, 3});
  const ValueId matrix = g.random_input({7, 5});
  g.expose(g.add(op::Conv{}, {image, g.random_constant({5, 3, 3, 3})}));
  g.expose(g.add(op::MatMul{}, {matrix, g.random_constant({5, 3})}));
  g.expose(g.add(op::Softmax{}, {matrix}));
  g.expose(g.add(op::Transpose{}, {matrix}));
  const std::vector<AnyTensor> wanted = checked(g.oracle());

  const Host host;
  Runner runner = host.runner(g.built());
  constexpr std::size_t spacing = 128;
  const auto buffer = host.buffer(Numbers(5 * spacing, 77));
  for (std::size_t i = 0; i < 2; ++i) require(runner.bind(detail::text("input", i), g.fed()[i]));
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    require(runner.bind(
        detail::text("output", i),
        opencl::tensor(buffer.get(), DataType::f32, wanted[i].shape(), (i + 1) * spacing * sizeof(float))));
  }
  require(runner.run());
  Numbers elements = host.read(buffer, 5 * spacing);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    CHECK(!checked(runner.binding(detail::text("output", i))).copies);
    const std::span<double> got(&elements[(i + 1) * spacing], wanted[i].shape().count());
    CHECK(relative_error(floats(wanted[i].shape(), {got.begin(), got.end()}), wanted[i]) < 1e-5);
    std::fill(got.begin(), got.end(), 77);
  }
  CHECK(elements == Numbers(5 * spacing, 77));
}

TEST_CASE("uploads, downloads, overlaps and write-only outputs are reported as copies") {
  const Host host;
  Runner runner = host.runner(squaring());
  Tensor<float> on_host({2});
  Tensor<float> also_on_host({2});
  require(runner.bind("x", on_host));
  require(runner.bind("y", also_on_host));
  CHECK(checked(runner.binding("x")).reason == "it is uploaded to the device");
  CHECK(checked(runner.binding("y")).reason == "it is downloaded from the device");
  runner.forbid_copies();
  require_error(runner.run(), ErrorCode::unsupported, "copies are forbidden");
  runner.forbid_copies(false);

  const auto whole = host.buffer(Numbers(2048, 3));
  const cl_buffer_region region{4096, 8};
  const cl::Handle<cl_mem> part(
      LOADER(clCreateSubBuffer)(whole.get(), 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr),
      {real().clReleaseMemObject});
  require(runner.bind("x", vector_in(part, 2)));
  require(runner.bind("y", vector_in(whole, 2, 4096)));
  CHECK(checked(runner.binding("x")).reason == "it overlaps an output");
  require(runner.run());
  CHECK(host.read(part, 2) == Numbers{9, 9});

  const auto write_only = host.buffer({0, 0}, CL_MEM_WRITE_ONLY);
  require(runner.bind("y", vector_in(write_only, 2)));
  require(runner.run());
  CHECK(!checked(runner.binding("x")).copies);
  CHECK(checked(runner.binding("y")).copies);
  CHECK(host.read(write_only, 2) == Numbers{81, 81});
}

TEST_CASE("buffers and queues that cannot be used are refused by name") {
  Host host;
  const Host other;
  Runner runner = host.runner(squaring());
  const auto refused = [&](const char* name, const ExternalTensor& tensor, const char* words) {
    require_error(runner.bind(name, tensor), ErrorCode::invalid_argument, words);
  };
  refused("x", vector_in(host.buffer(Numbers(40)), 9, 128), "too short");
  refused("x", vector_in(host.buffer(Numbers(40)), 1, 4), "misaligned");
  refused("x", vector_in(other.buffer({1}), 1), "another OpenCL context");
  refused("x", vector_in({}, 1), "no valid cl_mem");
  refused("x", vector_in(host.buffer({1}, CL_MEM_WRITE_ONLY), 1), "write-only");
  refused("y", vector_in(host.buffer({1}, CL_MEM_READ_ONLY), 1), "read-only");

  require_error(opencl::attach(host.runtime, nullptr), ErrorCode::invalid_argument, "not valid");
  require_error(opencl::attach(host.runtime, host.context.get(), other.queue.get()),
                ErrorCode::invalid_argument, "not one of this context");
  if (const auto unordered = host.new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)) {
    require_error(opencl::attach(host.runtime, host.context.get(), unordered.get()), ErrorCode::unsupported,
                  "out of order");
  }
  Runner on_cpu = host.runner(squaring(), R"({"backends": ["cpu"]})");
  const AnyTensor x = floats({1}, {1});
  require(on_cpu.bind("x", x));
  require_error(opencl::enqueue(on_cpu), ErrorCode::unsupported, "does not run on a device");
}

TEST_CASE("runs are enqueued behind an event without waiting, the first too, and carry their state") {
  for (const bool with_queue : {true, false}) {
    Host host;
    if (!with_queue) require(opencl::attach(host.runtime, host.context.get()));
    Runner runner = host.runner(summing(), total_as_state);
    const auto x = host.buffer({0, 0});
    const auto y = host.buffer({0, 0});
    require(runner.bind("x", vector_in(x, 2)));
    require(runner.bind("y", vector_in(y, 2)));

    const auto ready = own(LOADER(clCreateUserEvent)(host.context.get(), nullptr));
    cl_event gate = ready.get();
    const auto first = own(checked(opencl::enqueue(runner, {&gate, 1})));
    const auto second = own(checked(opencl::enqueue(runner)));
    CHECK(!is_complete(first));
    const float frame[] = {1, 2};
    real().clEnqueueWriteBuffer(host.new_queue().get(), x.get(), CL_TRUE, 0, sizeof frame, frame, 0, nullptr,
                                nullptr);
    LOADER(clSetUserEventStatus)(gate, CL_COMPLETE);

    cl_event done = second.get();
    REQUIRE(LOADER(clWaitForEvents)(1, &done) == CL_SUCCESS);
    CHECK(host.read(y, 2) == Numbers{4, 16});
    CHECK(elements_of(checked(runner.output("next"))) == Numbers{2, 4});
  }
}

TEST_CASE("an enqueued run may use host memory, and its faults are reported by wait") {
  const Host host;
  Case g;
  const ValueId table = g.constant(AnyView(floats({3}, {10, 20, 30})));
  g.output("y", g.add(op::Gather{}, {table, g.input("i", DataType::i32, {1})}));
  Runner runner = host.runner(g.built());
  const AnyTensor good = tensor_of(DataType::i32, {1}, {2});
  Tensor<float> y({1});
  require(runner.bind("i", good));
  require(runner.bind("y", y));
  own(checked(opencl::enqueue(runner)));
  CHECK(y[0] == 30);

  const auto far = host.buffer({1});  // As an integer, 1.0 is about a billion.
  require(runner.bind("i", opencl::tensor(far.get(), DataType::i32, {1})));
  require(runner.keep_on_device("y"));
  own(checked(opencl::enqueue(runner)));
  require_error(runner.wait(), ErrorCode::invalid_argument, "Gather");
  require(runner.bind("i", good));
  require(runner.run());
  CHECK(elements_of(checked(runner.output(0))) == Numbers{30});
}

TEST_CASE("the application's allocator of buffers can be pooled and tracked") {
  const Host host;
  const Host other;
  Case g;
  g.expose(
      g.add(op::Softmax{}, {g.add(op::MatMul{}, {g.random_input({9, 64}), g.random_constant({64, 32})})}));
  const TrackingAllocator buffers(1 << 24, checked(opencl::buffer_allocator(host.context.get())));
  const PoolAllocator pool(1 << 24, buffers);
  CHECK(pool.source() == MemorySource::device);
  Options options = host.runtime.options();
  options.backend_allocators = {{"opencl", MemoryRole::weights, pool},
                                {"opencl", MemoryRole::activations, pool}};
  const auto run = [&] {
    const Model model = checked(host.runtime.load(g.built(), options));
    CHECK(relative_error(checked(model.run({{"input0", g.fed()[0]}}))[0], checked(g.oracle())[0]) < 1e-5);
    return buffers.usage().allocations;
  };
  const std::uint64_t made = run();
  CHECK(made >= 2);
  CHECK(run() == made);
  pool.release();
  CHECK(buffers.usage().bytes == 0);

  const Result<Model> foreign = other.runtime.load(g.built(), options);
  REQUIRE(!foreign.ok());
  CHECK(foreign.error().message.find("another OpenCL context") != std::string::npos);
  options = only_on("cpu");
  options.allocators.weights = pool;
  const Result<Model> on_cpu = host.runtime.load(g.built(), options);
  REQUIRE(!on_cpu.ok());
  CHECK(on_cpu.error().message.find("allocator of device") != std::string::npos);
}

/// What the recording driver claims, and what it has been asked.
struct Driver {
  std::string extensions;
  std::optional<cl_bool> unified;
  Words calls;
  int contexts = 0;
  int programs = 0;
  int others = 0;  ///< Queues, kernels and buffers.
  std::vector<cl_mem_flags> buffer_flags;
};
Driver driver;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

Words take_calls() { return std::exchange(driver.calls, {}); }

#if defined(__linux__)
/// A buffer over the descriptor's pages, as a driver with the extension would give.
cl_mem buffer_over(cl_context context, cl_mem_flags flags, int descriptor, std::size_t bytes) {
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  REQUIRE(pages != MAP_FAILED);
  cl_mem buffer = real().clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, bytes, pages, nullptr);
  LOADER(clSetMemObjectDestructorCallback)
  (
      buffer, [](cl_mem, void* start) { ::munmap(start, SharedPage::bytes); }, pages);
  return buffer;
}

cl_mem import_as_khronos(cl_context context, const cl_ulong* properties, cl_mem_flags flags,
                         std::size_t bytes, void* host, cl_int* /*code*/) {
  driver.calls.emplace_back(flags == CL_MEM_READ_ONLY ? "import to read" : "import to write");
  CHECK((properties[0] == 0x2067 && properties[2] == 0 && host == nullptr));
  cl_mem buffer = buffer_over(context, flags, static_cast<int>(properties[1]), bytes);
  ::close(static_cast<int>(properties[1]));
  return buffer;
}

cl_mem import_as_arm(cl_context context, cl_mem_flags flags, const std::intptr_t* properties, void* memory,
                     std::size_t bytes, cl_int* /*code*/) {
  driver.calls.emplace_back(flags == CL_MEM_READ_ONLY ? "import to read" : "import to write");
  CHECK((properties[0] == 0x40B2 && properties[1] == 0x40B4));
  CHECK((properties[2] == 0x41E3 && properties[3] == CL_TRUE && properties[4] == 0));
  return buffer_over(context, flags, *static_cast<int*>(memory), bytes);
}

template <bool acquires>
cl_int pass_buffer(cl_command_queue /*queue*/, cl_uint count, const cl_mem* /*buffers*/, cl_uint /*waits*/,
                   const cl_event* /*wait_for*/, cl_event* /*event*/) {
  driver.calls.insert(driver.calls.end(), count, acquires ? "acquire" : "release");
  return CL_SUCCESS;
}
#endif

cl_int describe_device(cl_device_id id, cl_device_info key, std::size_t size, void* to, std::size_t* needed) {
  if (key == CL_DEVICE_EXTENSIONS) {
    if (needed != nullptr) *needed = driver.extensions.size() + 1;
    if (to != nullptr) std::memcpy(to, driver.extensions.c_str(), size);
    return CL_SUCCESS;
  }
  if (key != CL_DEVICE_HOST_UNIFIED_MEMORY || !driver.unified)
    return real().clGetDeviceInfo(id, key, size, to, needed);
  *static_cast<cl_bool*>(to) = *driver.unified;
  return CL_SUCCESS;
}

Result<cl::Api> recording_api() {
  cl::Api api = real();
  api.clGetDeviceInfo = describe_device;
#if defined(__linux__)
  api.clCreateBufferWithProperties = import_as_khronos;
  api.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id, const char* name) -> void* {
    const std::string_view wanted = name;
    if (wanted == "clEnqueueAcquireExternalMemObjectsKHR") return reinterpret_cast<void*>(pass_buffer<true>);
    if (wanted == "clEnqueueReleaseExternalMemObjectsKHR") return reinterpret_cast<void*>(pass_buffer<false>);
    return wanted == "clImportMemoryARM" ? reinterpret_cast<void*>(import_as_arm) : nullptr;
  };
#endif
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define RECORD(name, effect) api.name = [](auto... arguments) { return (effect), real().name(arguments...); }
  // NOLINTEND(bugprone-macro-parentheses)
  RECORD(clEnqueueNDRangeKernel, driver.calls.emplace_back("launch"));
  RECORD(clEnqueueReadBuffer, driver.calls.emplace_back("read"));
  RECORD(clEnqueueWriteBuffer, driver.calls.emplace_back("write"));
  RECORD(clEnqueueCopyBuffer, driver.calls.emplace_back("copy"));
  RECORD(clFinish, driver.calls.emplace_back("finish"));
  RECORD(clCreateContext, ++driver.contexts);
  RECORD(clReleaseContext, --driver.contexts);
  RECORD(clCreateProgramWithSource, ++driver.programs);
  RECORD(clReleaseProgram, --driver.programs);
  RECORD(clCreateCommandQueue, ++driver.others);
  RECORD(clReleaseCommandQueue, --driver.others);
  RECORD(clCreateKernel, ++driver.others);
  RECORD(clReleaseKernel, --driver.others);
  RECORD(clCreateBuffer,
         (++driver.others, driver.buffer_flags.push_back(std::get<1>(std::tuple(arguments...)))));
  RECORD(clReleaseMemObject, --driver.others);
  return api;
}

Runtime recorded_runtime(Driver claims = {}) {
  driver = std::move(claims);
  Runtime runtime = checked(Runtime::create(only_on("opencl")));
  require(runtime.remove_backend("opencl"));
  require(runtime.add_backend(cl::make_backend(recording_api)));
  return runtime;
}

#if defined(__linux__)
TEST_CASE("a dma-buf is imported where the driver has an extension, and otherwise mapped and copied") {
  const bool works_in_place = checked(cl::choose_device(cl::list_devices(real()), "any")).unified_memory;
  const auto [extension, calls] = GENERATE(table<std::string, Words>({
      {"cl_khr_external_memory_dma_buf",
       {"import to read", "import to write", "acquire", "acquire", "launch", "finish", "release", "finish",
        "release", "finish"}},
      {"cl_arm_import_memory_dma_buf", {"import to read", "import to write", "launch", "finish"}},
      {"cl_arm_import_memory_host", {"write", "launch", "read", "finish"}},
  }));
  INFO(extension);
  const bool imports = calls[0] != "write";
  const SharedPage x;
  const SharedPage y;
  Runner runner = checked(checked(recorded_runtime({extension}).load(squaring())).runner());
  const std::ptrdiff_t descriptors = open_descriptors();
  for (const double value : {2, 3}) {
    x.write({value, 4}, 128);
    take_calls();
    require(runner.bind("x", x.tensor(2, 128)));
    require(runner.bind("y", y.tensor(2)));
    require(runner.run());
    CHECK(take_calls() == calls);
    CHECK(elements_of(checked(runner.output("y"))) == Numbers{value * value, 16});
    if (works_in_place || !imports) CHECK(y.read(2) == Numbers{value * value, 16});
    CHECK(checked(runner.binding("x")).copies == !imports);
    CHECK(checked(runner.binding("y")).copies == !imports);
  }
  const AnyTensor one = floats({1}, {1});
  require(runner.bind("x", one));
  require(runner.keep_on_device("y"));
  CHECK(open_descriptors() == descriptors);
}
#endif

TEST_CASE("state stays on the device") {
  Runner runner = checked(checked(recorded_runtime().load(summing(), total_as_state)).runner());
  const AnyTensor x = floats({2}, {1, 2});
  require(runner.bind("x", x));
  require(runner.keep_on_device("x"));
  require(runner.keep_on_device("y"));
  take_calls();
  for (int run = 0; run < 3; ++run) require(runner.run());
  for (const std::string& call : take_calls()) CHECK((call == "launch" || call == "finish"));
  CHECK(elements_of(checked(runner.output("next"))) == Numbers{3, 6});
}

TEST_CASE("buffers are made host-mappable only where memory is unified") {
  Case g;
  g.expose(g.add(op::Softmax{}, {g.add(op::Binary{}, {g.random_input({9, 64}), g.random_constant({64})})}));
  for (const cl_bool unified : {CL_TRUE, CL_FALSE}) {
    const Model model = checked(recorded_runtime({.unified = unified}).load(g.built()));
    Runner runner = checked(model.runner());
    require(runner.bind("input0", g.fed()[0]));
    require(runner.run());
    // The last is the pinned memory that transfers pass through.
    driver.buffer_flags.pop_back();
    REQUIRE(driver.buffer_flags.size() >= 2);
    for (const cl_mem_flags flags : driver.buffer_flags)
      CHECK(((flags & CL_MEM_ALLOC_HOST_PTR) != 0) == (unified != 0));
  }
}

TEST_CASE("a runtime's models share one context, and its programs go with the last of them") {
  std::optional<Runtime> runtime = recorded_runtime();
  const AnyTensor x = floats({2}, {1, 2});
  std::vector<Model> models;
  for (int i = 0; i < 2; ++i)
    checked(models.emplace_back(checked(runtime->load(squaring()))).run({{"x", x}}));
  std::optional<Model> elsewhere = checked(runtime->load(squaring(), R"({"backends": ["cpu"]})"));
  CHECK(driver.contexts == 1);
  const int programs = driver.programs;
  CHECK(programs > 0);
  models.pop_back();
  CHECK(driver.programs == programs);
  models.pop_back();
  CHECK(driver.programs == 0);
  CHECK(elements_of(checked(checked(runtime->load(squaring())).run({{"x", x}}))[0]) == Numbers{1, 4});
  CHECK(driver.contexts == 1);
  CHECK(driver.others == 0);
  elsewhere.reset();
  runtime.reset();
  CHECK(driver.contexts == 0);
}

TEST_CASE("an unload drains the queue, and a runner that outlives it takes the programs with it") {
  const Runtime runtime = recorded_runtime();
  const Model model = checked(runtime.load(squaring()));
  std::optional<Runner> runner = checked(model.runner());
  const AnyTensor x = floats({2}, {1, 2});
  require(runner->bind("x", x));
  require(runner->keep_on_device("x"));
  take_calls();
  const auto done = own(checked(opencl::enqueue(*runner)));
  checked(runtime.load(squaring(), R"({"backends": ["cpu"]})"));
  CHECK(take_calls() == Words{"launch"});
  require(model.unload());
  CHECK(take_calls() == Words{"finish"});
  CHECK(is_complete(done));
  require_error(opencl::enqueue(*runner), ErrorCode::unavailable, "unloaded");
  runner.reset();
  CHECK(driver.programs == 0);
}

}  // namespace
}  // namespace inlay::test
