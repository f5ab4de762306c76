// Each runtime here has a context of its own, and so starts with no programs, like a new process.

#include <inlay/ops/reduce.hpp>

#include "src/backends/opencl/backend.hpp"
#include "tests/cache/stored.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

struct Driver {
  int from_source = 0;
  int from_binary = 0;
  int launches = 0;
  std::size_t buffer_bytes = 0;
  bool refuses_binaries = false;
  bool is_updated = false;
  bool refuses_launches = false;
  std::size_t largest_buffer = SIZE_MAX;
};

Driver driver;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

Result<Api> counting_api() {
  static const Api real = load_api().value();
  Api api = real;
  api.clCreateProgramWithSource = [](auto... arguments) {
    ++driver.from_source;
    return real.clCreateProgramWithSource(arguments...);
  };
  api.clCreateProgramWithBinary = [](cl_context context, cl_uint count, const cl_device_id* devices,
                                     const std::size_t* sizes, const unsigned char** binaries,
                                     cl_int* statuses, cl_int* code) -> cl_program {
    ++driver.from_binary;
    if (!driver.refuses_binaries)
      return real.clCreateProgramWithBinary(context, count, devices, sizes, binaries, statuses, code);
    *code = CL_INVALID_BINARY;
    return nullptr;
  };
  api.clEnqueueNDRangeKernel = [](auto... arguments) {
    ++driver.launches;
    return driver.refuses_launches ? CL_INVALID_WORK_GROUP_SIZE : real.clEnqueueNDRangeKernel(arguments...);
  };
  api.clCreateBuffer = [](cl_context context, cl_mem_flags flags, std::size_t size, void* from,
                          cl_int* code) -> cl_mem {
    driver.buffer_bytes += size;
    if (size <= driver.largest_buffer) return real.clCreateBuffer(context, flags, size, from, code);
    *code = CL_INVALID_BUFFER_SIZE;
    return nullptr;
  };
  api.clGetDeviceInfo = [](cl_device_id device, cl_device_info name, std::size_t size, void* value,
                           std::size_t* length) {
    return real.clGetDeviceInfo(device,
                                driver.is_updated && name == CL_DRIVER_VERSION ? CL_DEVICE_VERSION : name,
                                size, value, length);
  };
  return api;
}

struct OnOpenCl {
  Folder folder;
  Options options = Options{.backends = {"opencl"}, .fallback = false, .cache_dir = folder / "cache"}.set(
      "opencl.device", "any");

  static Runtime new_runtime(const Driver& state = {}) {
    driver = state;
    Runtime runtime = checked(Runtime::create());
    require(runtime.remove_backend("opencl"));
    require(runtime.add_backend(make_backend(counting_api)));
    return runtime;
  }

  /// Their trial and their counters would add to the calls that a test counts.
  void do_without_chains() { options.set("opencl.gemm", "portable"); }

  Model load(const Case& g, const Driver& state = {}) const {
    Model model = checked(new_runtime(state).load(g.built(), options));
    check_answers(model, g);
    return model;
  }
};

Case softmax() {
  Case g;
  g.expose(g.add(op::Softmax{}, {g.random_input({3, 40})}));
  return g;
}

TEST_CASE_METHOD(OnOpenCl, "stored programs are used while the driver takes them") {
  do_without_chains();
  const Case g = softmax();
  check_use(load(g), CacheUse::miss);
  CHECK(driver.from_source > 0);
  check_use(load(g), CacheUse::hit);
  CHECK(driver.from_source == 0);
  CHECK(driver.from_binary > 0);

  load(g, {.refuses_binaries = true});
  CHECK(driver.from_source > 0);
  check_use(load(g, {.is_updated = true}), CacheUse::miss, "back end 'opencl' was open on");
  CHECK(driver.from_binary == 0);
}

TEST_CASE_METHOD(OnOpenCl, "programs that another model built, or a first run, are stored too") {
  const Case g = two_layers(1, true);
  const Runtime runtime = new_runtime();
  const Model earlier = checked(runtime.load(g.built(), Options(options).set("opencl.gemm", "own")));
  check_answers(earlier, g);
  const Model model = checked(runtime.load(g.built(), options));
  check_answers(model, g);
  CHECK(driver.from_source > 0);

  // Both are still loaded, so nothing has waited for an unload.
  check_use(load(g), CacheUse::hit);
  CHECK(driver.from_source == 0);
  for (const fs::path& entry : files_in(options.cache_dir)) CHECK(fs::file_size(entry) > 2 * 32768);
}

TEST_CASE_METHOD(OnOpenCl, "a .inlay file carries programs and tunings") {
  const Case g = two_layers();
  int tuned = 0;
  options.cache_dir.clear();
  options.set("opencl.tuning", "fast").set("opencl.gemm", "own");
  options.progress = [&](std::string_view line) { tuned += line.starts_with("tuned") ? 1 : 0; };
  const Model original = load(g);
  // Some devices build programs through binaries of Inlay's own making.
  const int own_binaries = driver.from_binary;
  require(original.save(folder / "model.inlay"));
  CHECK(std::exchange(tuned, 0) > 0);

  const Model untrusted = checked(new_runtime().load(folder / "model.inlay", options));
  CHECK_FALSE(untrusted.info().precompiled);
  CHECK(untrusted.info().cache_reason.find("trust_prepared") != std::string::npos);
  check_answers(untrusted, g);
  CHECK(driver.from_source > 0);
  CHECK(driver.from_binary <= own_binaries);

  options.trust_prepared = true;
  const Model model = checked(new_runtime().load(folder / "model.inlay", options));
  CHECK(model.info().precompiled);
  check_answers(model, g);
  CHECK(driver.from_source == 0);
  CHECK(tuned == 0);
}

TEST_CASE_METHOD(OnOpenCl, "saving does not make an untrusted file's programs the saver's own") {
  do_without_chains();
  options.cache_dir.clear();
  require(load(softmax()).save(folder / "downloaded"));
  require(checked(new_runtime().load(folder / "downloaded")).save(folder / "mine"));
  options.trust_prepared = true;
  check_answers(checked(new_runtime().load(folder / "mine", options)), softmax());
  CHECK(driver.from_binary == 0);
}

TEST_CASE_METHOD(OnOpenCl, "a device that fails the warm-up is passed over") {
  options.cache_dir.clear();
  const bool hide_sizes = GENERATE(false, true);
  Case g;
  g.expose(
      g.add(op::Softmax{}, {g.fed_input(random_tensor(DataType::f32, {3, 40}, 1), nullptr, hide_sizes)}));
  CHECK_FALSE(new_runtime({.refuses_launches = true}).load(g.built(), options).ok());
  options.fallback = true;
  const Model model = load(g, {.refuses_launches = true});
  CHECK(model.info().nodes[0].backend == "cpu");
  CHECK(model.info().nodes[0].reason.find("CL_INVALID_WORK_GROUP_SIZE") != std::string::npos);
}

TEST_CASE_METHOD(OnOpenCl,
                 "an arena over the device's largest allocation falls back, at load or at a later shape") {
  options.cache_dir.clear();
  options.fallback = true;
  int warnings = 0;
  options.log = [&](LogLevel level, std::string_view) { warnings += level == LogLevel::warning ? 1 : 0; };
  const auto network = [](bool hide_sizes) {
    Case g;
    const ValueId total = g.variable("total", g.constant(tensor_of(DataType::f32, {1}, {1})));
    g.assign(total, g.add(op::Binary{}, {total, total}));
    const ValueId x = g.fed_input(random_tensor(DataType::f32, {30000, 40}, 1), nullptr, hide_sizes);
    g.expose(g.add(op::Binary{}, {g.add(op::Softmax{}, {x}), total}));
    return g;
  };
  const Driver small{.largest_buffer = 4 << 20};
  CHECK(load(network(false), small).info().nodes[0].backend == "cpu");

  const Model model = checked(new_runtime(small).load(network(true).built(), options));
  CHECK(model.info().nodes[0].backend == "opencl");
  warnings = 0;
  Runner runner = checked(model.runner());
  double total = 1;
  for (const std::int64_t rows : {2, 30000, 30000, 2}) {
    const Tensor<float> x({rows, 40});
    driver.launches = 0;
    require(runner.bind("input0", x));
    require(runner.run());
    CHECK(std::abs(checked(runner.output(0)).as<float>()[0] - (total + 1. / 40)) < 1e-5);
    CHECK((driver.launches > 0) == (rows == 2));
    total *= 2;
  }
  CHECK(warnings == 1);
}

TEST_CASE_METHOD(OnOpenCl, "loading warms a device up and leaves the state alone") {
  do_without_chains();
  options.cache_dir.clear();
  Case g;
  const ValueId total = g.variable("total", g.constant(tensor_of(DataType::f32, {2}, {1, 2})));
  const ValueId next = g.add(op::Binary{}, {total, total});
  g.assign(total, next);
  g.expose(next);
  const Model model = checked(new_runtime().load(g.built(), options));
  const Driver at_load = std::exchange(driver, {});
  CHECK(at_load.launches > 0);
  Runner runner = checked(model.runner());
  require(runner.run());
  CHECK(elements_of(checked(runner.output(0))) == std::vector<double>{2, 4});
  CHECK(driver.launches == at_load.launches);
  CHECK(driver.from_source == 0);
}

TEST_CASE_METHOD(OnOpenCl,
                 "a warm-up at guessed shapes builds their programs, and leaves tuning to real ones") {
  Case g;
  const ValueId x = g.input("x", DataType::f32, {unknown_dim, 64});
  g.expose(g.add(op::MatMul{}, {x, g.random_constant({64, 128})}));
  std::vector<std::string> reports;
  options.cache_dir.clear();
  options.progress = [&](std::string_view line) { reports.emplace_back(line); };
  const Runtime runtime = new_runtime();
  const Model model = checked(runtime.load(g.built(), options));
  driver = {};
  checked(model.run({{"x", random_tensor(DataType::f32, {1, 64}, 1)}}));
  CHECK(driver.from_source == 0);

  const Model tuned =
      checked(runtime.load(g.built(), options.set("opencl.tuning", "fast").set("opencl.gemm", "own")));
  CHECK(reports.empty());
  checked(tuned.run({{"x", random_tensor(DataType::f32, {50, 64}, 1)}}));
  REQUIRE_FALSE(reports.empty());
  CHECK(reports.back().find("1x50x128x64") != std::string::npos);
}

TEST_CASE_METHOD(OnOpenCl, "asking for memory needs puts no weights on the device") {
  do_without_chains();
  const Graph graph = two_layers().built();
  const Runtime runtime = new_runtime();
  const MemoryNeeds needs = checked(runtime.memory_needs(graph, options));
  // A driver with tensor cores has those tried once, on buffers of their own.
  driver = {};
  checked(runtime.memory_needs(graph, options));
  CHECK(driver.buffer_bytes < 1024);
  CHECK(driver.launches == 0);
  CHECK_FALSE(fs::exists(options.cache_dir));
  options.cache_dir.clear();
  const MemoryNeeds loaded = checked(runtime.load(graph, options)).info().memory;
  CHECK(needs.weight_bytes == loaded.weight_bytes);
  CHECK(needs.arena_bytes == loaded.arena_bytes);
}

}  // namespace
}  // namespace inlay::test
