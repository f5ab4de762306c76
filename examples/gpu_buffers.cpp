// Runs a model inside the application's own OpenCL context and queue, on its buffers and with no copy: frames
// from a ring are smoothed over time, and the running average stays on the device as declared state.

#include <iostream>
#include <vector>

#include <inlay/builder.hpp>
#include <inlay/opencl.hpp>

namespace {

constexpr std::int64_t pixels = 1024;
constexpr std::size_t frame_bytes = pixels * sizeof(float);

/// A GPU if there is one, and otherwise any device.
cl_device_id find_device() {
  cl_uint count = 0;
  clGetPlatformIDs(0, nullptr, &count);
  std::vector<cl_platform_id> platforms(count);
  clGetPlatformIDs(count, platforms.data(), nullptr);
  for (const cl_device_type type : {cl_device_type{CL_DEVICE_TYPE_GPU}, cl_device_type{CL_DEVICE_TYPE_ALL}}) {
    for (cl_platform_id platform : platforms) {
      cl_device_id device = nullptr;
      if (clGetDeviceIDs(platform, type, 1, &device, nullptr) == CL_SUCCESS) return device;
    }
  }
  return nullptr;
}

inlay::Result<bool> smooth(cl_context context, cl_command_queue queue, cl_mem ring, cl_mem result) {
  inlay::Builder builder;
  const auto average =
      (builder.input<float>("frame", {pixels}) + builder.input<float>("before", {pixels})) * 0.5;
  builder.output("average", average);
  builder.output("bright", average * 8);
  INLAY_ASSIGN(const inlay::Graph graph, builder.finish());

  INLAY_ASSIGN(auto runtime, inlay::Runtime::create(R"({"backends": ["opencl"], "fallback": false})"));
  INLAY_TRY(inlay::opencl::attach(runtime, context, queue));
  INLAY_ASSIGN(const auto model, runtime.load(graph, R"({"state": {"before": "average"}})"));
  INLAY_ASSIGN(auto runner, model.runner());
  runner.forbid_copies();
  INLAY_TRY(runner.bind("bright", inlay::opencl::tensor(result, inlay::DataType::f32, {pixels})));

  bool right = true;
  float wanted = 0;
  for (int frame = 0; frame < 4; ++frame) {
    // Stands for a camera or a renderer, which fills one half of the ring and signals an event.
    const std::size_t offset = frame % 2 * frame_bytes;
    const auto level = static_cast<float>(frame + 1);
    cl_event filled = nullptr;
    clEnqueueFillBuffer(queue, ring, &level, sizeof level, offset, frame_bytes, 0, nullptr, &filled);

    INLAY_TRY(runner.bind("frame", inlay::opencl::tensor(ring, inlay::DataType::f32, {pixels}, offset)));
    INLAY_ASSIGN(cl_event done, inlay::opencl::enqueue(runner, {&filled, 1}));

    std::vector<float> bright(pixels);
    clEnqueueReadBuffer(queue, result, CL_TRUE, 0, frame_bytes, bright.data(), 1, &done, nullptr);
    clReleaseEvent(filled);
    clReleaseEvent(done);
    wanted = (wanted + level) / 2;
    right &= bright == std::vector<float>(pixels, 8 * wanted);
    std::cout << "frame " << frame << ": " << bright[0] << ", expected " << 8 * wanted << '\n';
  }
  INLAY_TRY(runner.wait());
  return right;
}

}  // namespace

int main() {
  cl_device_id device = find_device();
  if (device == nullptr) {
    std::cerr << "There is no OpenCL device; PoCL will do.\n";
    return 1;
  }
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  cl_mem ring = clCreateBuffer(context, CL_MEM_READ_ONLY, 2 * frame_bytes, nullptr, nullptr);
  cl_mem result = clCreateBuffer(context, CL_MEM_READ_WRITE, frame_bytes, nullptr, nullptr);

  const inlay::Result<bool> right = smooth(context, queue, ring, result);
  if (!right) std::cerr << to_string(right.error()) << '\n';

  clReleaseMemObject(result);
  clReleaseMemObject(ring);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return right && *right ? 0 : 1;
}
