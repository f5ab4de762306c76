// What OpenCL leaves to its caller, and a lenient driver lets pass.

#include <algorithm>
#include <cstring>
#include <map>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/backends/opencl/gemm/clblast.hpp"
#include "tests/backends/opencl/gemm/faulty_driver.hpp"
#include "tests/support/system.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

struct Driver {
  /// Answers that replace the real ones.
  std::map<cl_device_info, std::string> claims;
  /// 'L' for a launch, 'S' for a later slice of one, and 'F' for a flush.
  std::string calls;
  bool divides_roughly = false;
};

Driver driver;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

cl_int device_info(cl_device_id id, cl_device_info key, std::size_t size, void* to, std::size_t* needed) {
  const auto claim = driver.claims.find(key);
  if (claim == driver.claims.end()) return real_driver().clGetDeviceInfo(id, key, size, to, needed);
  if (needed != nullptr) *needed = claim->second.size() + 1;
  if (to != nullptr) std::memcpy(to, claim->second.c_str(), std::min(size, claim->second.size() + 1));
  return CL_SUCCESS;
}

Result<Api> api() {
  Api api = real_driver();
  api.clGetDeviceInfo = device_info;
  api.clFlush = [](cl_command_queue queue) { return driver.calls += 'F', real_driver().clFlush(queue); };
  api.clEnqueueNDRangeKernel = [](cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                                  const std::size_t* origin, auto... rest) {
    driver.calls += origin != nullptr ? 'S' : 'L';
    return real_driver().clEnqueueNDRangeKernel(queue, kernel, axes, origin, rest...);
  };
  api.clCreateProgramWithSource = [](cl_context context, cl_uint, const char** texts, const std::size_t*,
                                     cl_int* code) {
    std::string source = texts[0];
    for (const std::string exact : {"= a / b", "(a / b", "= sqrt(x)"}) {
      const std::size_t at = source.find(exact);
      if (driver.divides_roughly && at != std::string::npos)
        source.insert(at + exact.size(), " * 0x1.fffffcp-1f");
    }
    const char* start = source.c_str();
    return real_driver().clCreateProgramWithSource(context, 1, &start, nullptr, code);
  };
  return api;
}

DeviceProfile device() { return choose_device(list_devices(api().value()), "any").value(); }

/// The calls of a warm run, whose answers are checked.
std::string calls_of(const Runtime& runtime, const Case& c, const char* gemm = "auto") {
  const std::string options = detail::text(R"({"fallback": false, "opencl": {"gemm": ")", gemm, "\"}}");
  const Model model = runtime.load(c.built(), options).value();
  driver.calls.clear();
  check_answers(model, c);
  return driver.calls;
}

TEST_CASE("a long run is flushed while it is enqueued") {
  driver = {};
  if (device().quirks.starts_unflushed) SKIP("this driver needs no flush");
  Case c;
  ValueId x = c.random_input({4, 8});
  for (int layer = 0; layer < 100; ++layer) x = c.add(op::Softmax{layer % 2}, {x});
  c.expose(x);
  const std::string calls = calls_of(runtime_with(api), c);
  INFO(calls);
  CHECK(std::ranges::count(calls, 'L') == 100);
  CHECK(calls.find('F') <= 4);
  CHECK(calls.find(std::string(33, 'L')) == std::string::npos);
  CHECK(std::ranges::count(calls, 'F') < 10);
}

TEST_CASE("a launch that a watchdog would stop goes in slices, each flushed", "[no-oclgrind]") {
  driver = {};
  DeviceProfile watched = device();
  if (watched.is_measured) SKIP("NVIDIA's kernels are not sliced");
  watched.most_launch_work = 50000;
  watched.compute_units = 1;
  const Runtime runtime = attached_runtime(api, {new_context(watched.id), nullptr, {watched}});

  Case c;
  std::string sliced = "FSFS";
  const char* gemm = "auto";
  SECTION("a product") {
    c.expose(c.add(op::MatMul{}, {c.random_input({170, 40}), c.random_constant({40, 130})}));
  }
  SECTION("a product by CLBlast, whose own launches pass this table by") {
    if (on_windows && !open_clblast()) SKIP("clblast.dll is not installed");
    c.expose(c.add(op::MatMul{}, {c.random_input({70, 40}), c.random_constant({40, 67})}));
    gemm = "clblast";
    sliced = "FFF";
  }
  SECTION("attention") {
    const ValueId x = c.random_input({2, 70, 3, 8});
    c.expose(c.add(op::Attention{}, {x, x, x}));
  }
  SECTION("a product of bytes") {
    c.expose(c.add(op::IntegerMatMul{}, {c.random_input({150, 40}, DataType::u8, 0, 255),
                                         c.random_input({40, 90}, DataType::i8, -128, 127)}));
  }
  SECTION("a recurrent layer, by its steps") {
    const std::vector<ValueId> inputs{c.random_input({9, 2, 3}), c.random_constant({96, 3}),
                                      c.random_constant({96, 24}, -0.2, 0.2), no_value,
                                      c.fed_input(tensor_of(DataType::i32, {2}, {9, 3}))};
    for (const ValueId output : c.add_many(op::Recurrent{.reverse = true}, inputs, 3)) c.expose(output);
    sliced = "FLFLFL";
  }
  const std::string calls = calls_of(runtime, c, gemm);
  INFO(calls);
  CHECK(calls.find(sliced) != std::string::npos);
}

TEST_CASE("a device that the kernels cannot run on is listed and refused with the reason") {
  using Claims = decltype(Driver::claims);
  const std::pair<cl_device_info, std::string> embedded{CL_DEVICE_PROFILE, "EMBEDDED_PROFILE"};
  const std::pair<cl_device_info, std::string> wide{CL_DEVICE_EXTENSIONS, "cles_khr_int64"};
  const std::pair<Claims, const char*> examples[] = {
      {{{CL_DEVICE_VERSION, "OpenCL 1.1 Mesa 22.3"}}, "OpenCL 1.1 Mesa 22.3, and the kernels need 1.2"},
      {{{CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.1"}}, "OpenCL C 1.1"},
      {{{CL_DEVICE_ENDIAN_LITTLE, bytes_of(cl_bool{})}}, "big-endian"},
      {{embedded, {CL_DEVICE_EXTENSIONS, "cl_khr_fp16"}}, "64-bit integers"},
      {{embedded, wide, {CL_DEVICE_SINGLE_FP_CONFIG, bytes_of<cl_device_fp_config>(CL_FP_ROUND_TO_ZERO)}},
       "round"},
      {{embedded, wide, {CL_DEVICE_MAX_PARAMETER_SIZE, bytes_of<std::size_t>(256)}}, "1024 bytes"},
  };
  Case c;
  c.expose(c.add(op::Softmax{}, {c.random_input({4, 8})}));
  for (const auto& [claims, why] : examples) {
    driver = {claims};
    check_fallback(runtime_with(api), c, why);
    const DeviceInfo listed = make_backend(api)->devices().at(0);
    CHECK((!listed.available && listed.reason.find(why) != std::string::npos));
  }
  driver = {{embedded, wide}};
  CHECK(device().refusal.empty());

  const std::vector<DeviceProfile> two{{.name = "old", .refusal = "too old", .is_gpu = true},
                                       {.name = "new"}};
  CHECK(choose_device(two, "any").value().name == "new");
  for (const char* choice : {"gpu", "0", "old"})
    CHECK(choose_device(two, choice).error().message.find("too old") != std::string::npos);
}

TEST_CASE("only NVIDIA's own driver is sent PTX") {
  for (const auto& [version, option] : {std::pair("OpenCL 3.0 CUDA", "-DHAS_PTX=86"),
                                        std::pair("OpenCL 3.0 PoCL HSTR: CUDA-sm_86", "-DHAS_PTX=0")}) {
    driver = {{{CL_DEVICE_VERSION, version},
               {CL_DEVICE_EXTENSIONS, "cl_nv_device_attribute_query"},
               {0x4000, bytes_of<cl_uint>(8)},
               {0x4001, bytes_of<cl_uint>(6)}}};
    CHECK(device().compiler_options.ends_with(option));
  }
}

TEST_CASE("flooring is exact where quotients and roots are two units low") {
  constexpr cl_device_fp_config least = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
  driver = {.claims = {{CL_DEVICE_SINGLE_FP_CONFIG, bytes_of(least)}}, .divides_roughly = true};
  Case c;
  const ValueId a =
      c.fed_input(tensor_of(DataType::f32, {8}, {6, -6, 49, 9, 16777215, 0.3, -7, 8388608 * 3.0}));
  const ValueId b = c.fed_input(tensor_of(DataType::f32, {8}, {3, 3, -7, 2, 1, 0.11, -7, 3}));
  const op::Unary floor{{UnaryFunction::floor}};
  c.expose(c.add(op::Binary{BinaryFunction::floor_div}, {a, b}));
  c.expose(c.add(floor, {c.add(op::Binary{BinaryFunction::div}, {a, b})}));
  c.expose(c.add(floor, {c.add(op::Unary{{UnaryFunction::sqrt}}, {a})}));
  check_answers(runtime_with(api).load(c.built(), R"({"fallback": false})").value(), c, 0);
}

}  // namespace
}  // namespace inlay::test
