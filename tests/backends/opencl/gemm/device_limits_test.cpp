// Kernels on a driver that has less of everything, and refuses what passes its limits.

#include <algorithm>

#include <inlay/ops/blocks.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/opencl/gemm/faulty_driver.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

struct Limits {
  std::size_t kernel_group = 1024;
  cl_ulong local_bytes = 32 << 10;
  cl_ulong buffer_bytes = 128 << 20;
  int breaches = 0;
  cl_device_id device = nullptr;
};

Limits limits;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

cl_int device_info(cl_device_id id, cl_device_info key, std::size_t size, void* to, std::size_t* needed) {
  const cl_int code = real_driver().clGetDeviceInfo(id, key, size, to, needed);
  if (to == nullptr) return code;
  if (key == CL_DEVICE_LOCAL_MEM_SIZE) *static_cast<cl_ulong*>(to) = limits.local_bytes;
  if (key == CL_DEVICE_MAX_MEM_ALLOC_SIZE) *static_cast<cl_ulong*>(to) = limits.buffer_bytes;
  // NVIDIA's driver is known to have more than it reports.
  if (key == CL_DEVICE_EXTENSIONS) *static_cast<char*>(to) = '\0';
  return code;
}

cl_int kernel_info(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info key, std::size_t size,
                   void* to, std::size_t* needed) {
  limits.device = id;
  const cl_int code = real_driver().clGetKernelWorkGroupInfo(kernel, id, key, size, to, needed);
  if (key == CL_KERNEL_WORK_GROUP_SIZE)
    *static_cast<std::size_t*>(to) = std::min(*static_cast<std::size_t*>(to), limits.kernel_group);
  return code;
}

Result<Api> limited_driver() {
  Api api = real_driver();
  api.clGetDeviceInfo = device_info;
  api.clGetKernelWorkGroupInfo = kernel_info;
  api.clEnqueueNDRangeKernel = [](cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                                  const std::size_t* origin, const std::size_t* global,
                                  const std::size_t* local, auto... events) -> cl_int {
    cl_ulong bytes = 0;
    kernel_info(kernel, limits.device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof bytes, &bytes, nullptr);
    if (local[0] * local[1] * local[2] <= limits.kernel_group && bytes <= limits.local_bytes)
      return real_driver().clEnqueueNDRangeKernel(queue, kernel, axes, origin, global, local, events...);
    ++limits.breaches;
    return CL_OUT_OF_RESOURCES;
  };
  api.clCreateBuffer = [](cl_context context, cl_mem_flags flags, std::size_t size, void* from,
                          cl_int* code) -> cl_mem {
    if (size <= limits.buffer_bytes) return real_driver().clCreateBuffer(context, flags, size, from, code);
    ++limits.breaches;
    *code = CL_INVALID_BUFFER_SIZE;
    return nullptr;
  };
  return api;
}

void check_on_device(const Case& c) {
  check_answers(runtime_with(limited_driver).load(c.built(), R"({"fallback": false})").value(), c);
  CHECK(limits.breaches == 0);
}

Case dense_layer(std::int64_t depth, std::int64_t columns) {
  Case c;
  c.expose(c.add(op::MatMul{}, {c.random_input({9, depth}), c.random_constant({depth, columns})}));
  return c;
}

Case byte_product() {
  Case c;
  c.expose(c.add(op::IntegerMatMul{}, {c.random_input({19, 40}, DataType::u8, 0, 255),
                                       c.random_input({40, 21}, DataType::i8, -128, 127)}));
  return c;
}

// Mesa 22 counts each kernel's local memory twice.
TEST_CASE("kernels take smaller work-groups where the driver allows them no more", "[limits][no-rusticl]") {
  limits = GENERATE(Limits{.kernel_group = 16}, Limits{.local_bytes = 1024});
  Case c = dense_layer(40, 12);
  const ValueId x = c.random_input({40, 300});
  c.expose(c.add(op::Softmax{}, {x}));
  c.expose(c.add(op::Reduce{op::ReduceFunction::max}, {x, c.integers({1})}));
  c.expose(c.add(op::Transpose{}, {x}));
  c.expose(c.add(op::BlockMatMul{{4, 32, 300}},
                 {c.random_input({1, 300}), c.constant(random_tensor(DataType::u8, {6, 160}, 1, 0, 255)),
                  no_value, no_value, no_value, c.random_constant({6, 10})}));
  c.expose(c.add(op::Conv{.groups = 8}, {c.random_input({1, 6, 5, 8}), c.random_constant({8, 5, 3, 1})}));
  check_on_device(c);
}

TEST_CASE("an 8-bit product takes a smaller tile", "[limits][no-rusticl]") {
  limits = GENERATE(Limits{.kernel_group = 16}, Limits{.local_bytes = 6000});
  check_on_device(byte_product());
}

TEST_CASE("the widest heads fit a phone's local memory", "[limits][no-rusticl]") {
  limits = {.kernel_group = 64, .local_bytes = 16 << 10};
  Case c;
  c.expose(c.add(
      op::Attention{.scale = 0.2F},
      {c.random_input({1, 5, 2, 256}), c.random_input({1, 19, 2, 256}), c.random_input({1, 19, 2, 250})}));
  check_on_device(c);
}

TEST_CASE("no method takes scratch that the largest allocation has no room for", "[limits]") {
  limits = {.buffer_bytes = 1 << 20};
  Case c;
  // Unfolded, its rows would be 1.2 MB.
  c.expose(c.add(op::Conv{}, {c.random_input({1, 46, 46, 1}), c.random_constant({196, 24, 24, 1})}));
  check_on_device(c);
}

TEST_CASE("what no configuration fits is refused before it runs, with the reason", "[limits]") {
  limits = {.kernel_group = 2};
  check_fallback(runtime_with(limited_driver), dense_layer(40, 12), "a work-group of 4 is larger");
  CHECK(limits.breaches == 0);
  limits = {.local_bytes = 2048};
  check_fallback(runtime_with(limited_driver), byte_product(), "bytes of local memory");
  CHECK(limits.breaches == 0);
  limits = {.buffer_bytes = 1 << 20};
  check_fallback(runtime_with(limited_driver), dense_layer(600, 600), "largest allocation");
  CHECK(limits.breaches == 0);
}

}  // namespace
}  // namespace inlay::test
