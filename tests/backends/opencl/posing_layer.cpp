// An OpenCL layer that makes any driver pose as a GPU that we do not have, and holds it to that GPU's limits.
// The loader opens it if OPENCL_LAYERS names it. See docs/development.md for the variables that it reads.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace {

struct Pose {
  std::string_view name;
  const char* version;
  cl_uint compute_units;
  std::size_t group_size;
  cl_ulong local_bytes, buffer_bytes;
  cl_device_local_mem_type local_type;
  /// It lacks the extensions that contain any of these.
  std::vector<std::string_view> lacks;
  /// Its vendor's extension for dot products, and a stand-in for the function.
  std::string_view dot_extension, dot_source;
};

constexpr std::string_view arm_dot = R"(static int arm_dot_acc(char4 a, char4 b, int sum) {
  const int4 products = convert_int4(a) * convert_int4(b);
  return sum + products.x + products.y + products.z + products.w;
}
)";
constexpr std::string_view qualcomm_dot = R"(static int qcom_dot8_acc(uint a, uint b, int sum) {
  const int4 products = convert_int4(as_char4(a)) * convert_int4(as_uchar4(b));
  return sum + products.x + products.y + products.z + products.w;
}
)";

const Pose& pose() {
  static const Pose poses[] = {
      {"phone", "OpenCL 1.2", 2, 64, 16 << 10, 32 << 20, CL_LOCAL, {"subgroup", "fp16"}},
      {"mali",
       "OpenCL 3.0",
       2,
       64,
       16 << 10,
       32 << 20,
       CL_GLOBAL,
       {"intel"},
       "cl_arm_integer_dot_product_accumulate_int8",
       arm_dot},
      {"adreno",
       "OpenCL 2.0 Adreno(TM) QUALCOMM",
       2,
       64,
       16 << 10,
       32 << 20,
       CL_LOCAL,
       {"subgroup"},
       "cl_qcom_dot_product8",
       qualcomm_dot},
      {"intel", "OpenCL 3.0 NEO", 96, 256, 64 << 10, 1 << 30, CL_LOCAL, {}},
      {"amd", "OpenCL 2.0", 20, 256, 64 << 10, 1 << 30, CL_LOCAL, {"subgroup", "dot_product"}},
  };
  const char* const name = std::getenv("INLAY_POSE");
  for (const Pose& known : poses) {
    if (known.name == (name != nullptr ? name : "phone")) return known;
  }
  std::fputs("INLAY_POSE names no GPU\n", stderr);
  std::abort();
}

const cl_icd_dispatch* driver = nullptr;

// Aloud, since the library may get round a refusal, and a test should know.
cl_int refuse(cl_int code, const char* what) {
  std::fprintf(stderr, "posing layer: %s\n", what);
  return code;
}

cl_int answer(const void* value, std::size_t bytes, std::size_t room, void* to, std::size_t* needed) {
  if (needed != nullptr) *needed = bytes;
  if (to != nullptr && room < bytes) return CL_INVALID_VALUE;
  if (to != nullptr) std::memcpy(to, value, bytes);
  return CL_SUCCESS;
}

std::string extensions_of(cl_device_id device) {
  std::string all(1 << 14, '\0');
  driver->clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, all.size(), all.data(), nullptr);
  all.replace(all.find('\0'), std::string::npos, " ");
  std::string kept;
  for (std::size_t start = 0, end = 0; (end = all.find(' ', start)) != std::string::npos; start = end + 1) {
    const std::string name = all.substr(start, end + 1 - start);
    if (std::ranges::none_of(pose().lacks, [&](auto part) { return name.find(part) != std::string::npos; }))
      kept += name;
  }
  return kept.append(pose().dot_extension);
}

cl_int device_info(cl_device_id device, cl_device_info key, std::size_t room, void* to, std::size_t* needed) {
  const auto number = [&](const auto& value) { return answer(&value, sizeof value, room, to, needed); };
  const auto words = [&](const std::string& text) {
    return answer(text.c_str(), text.size() + 1, room, to, needed);
  };
  const Pose& p = pose();
  const std::size_t extents[] = {p.group_size, p.group_size, p.group_size};
  switch (key) {
    case CL_DEVICE_NAME: return words("posing as " + std::string(p.name));
    case CL_DEVICE_EXTENSIONS: return words(extensions_of(device));
    case CL_DEVICE_TYPE: return number(cl_device_type{CL_DEVICE_TYPE_GPU});
    case CL_DEVICE_MAX_COMPUTE_UNITS: return number(p.compute_units);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return number(p.group_size);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return number(extents);
    case CL_DEVICE_LOCAL_MEM_SIZE: return number(p.local_bytes);
    case CL_DEVICE_LOCAL_MEM_TYPE: return number(p.local_type);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return number(p.buffer_bytes);
    case CL_DEVICE_HALF_FP_CONFIG: return number(cl_device_fp_config{CL_FP_DENORM | CL_FP_INF_NAN});
    case CL_DEVICE_VERSION: {
      // The real one follows, since that driver's faults are still there.
      char real[256] = {};
      driver->clGetDeviceInfo(device, key, sizeof real - 1, real, nullptr);
      return words(p.version + std::string(" over ") + real);
    }
    default: return driver->clGetDeviceInfo(device, key, room, to, needed);
  }
}

cl_int kernel_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info key, std::size_t room,
                   void* to, std::size_t* needed) {
  const cl_int code = driver->clGetKernelWorkGroupInfo(kernel, device, key, room, to, needed);
  if (code == CL_SUCCESS && key == CL_KERNEL_WORK_GROUP_SIZE && to != nullptr)
    *static_cast<std::size_t*>(to) = std::min(*static_cast<std::size_t*>(to), pose().group_size);
  return code;
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const std::size_t* origin,
              const std::size_t* global, const std::size_t* local, cl_uint waits, const cl_event* after,
              cl_event* event) {
  std::size_t items = 1;
  for (cl_uint axis = 0; local != nullptr && axis < axes; ++axis) items *= local[axis];
  if (items > pose().group_size) return refuse(CL_INVALID_WORK_GROUP_SIZE, "a work-group is too large");
  cl_device_id device = nullptr;
  driver->clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, nullptr);
  cl_ulong bytes = 0;
  driver->clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof bytes, &bytes, nullptr);
  if (bytes > pose().local_bytes) return refuse(CL_OUT_OF_RESOURCES, "a kernel has too much local memory");
  return driver->clEnqueueNDRangeKernel(queue, kernel, axes, origin, global, local, waits, after, event);
}

cl_mem create_buffer(cl_context context, cl_mem_flags flags, std::size_t bytes, void* from, cl_int* code) {
  if (bytes <= pose().buffer_bytes) return driver->clCreateBuffer(context, flags, bytes, from, code);
  const cl_int refusal = refuse(CL_INVALID_BUFFER_SIZE, "a buffer is too large");
  if (code != nullptr) *code = refusal;
  return nullptr;
}

cl_program create_program(cl_context context, cl_uint count, const char** parts, const std::size_t* sizes,
                          cl_int* code) {
  std::string source(pose().dot_source);
  for (cl_uint i = 0; i < count; ++i)
    source.append(parts[i], sizes != nullptr && sizes[i] > 0 ? sizes[i] : std::strlen(parts[i]));
  const char* const right = std::getenv("INLAY_POSE_RIGHT");
  const char* const wrong = std::getenv("INLAY_POSE_WRONG");
  for (std::size_t at = 0;
       right != nullptr && wrong != nullptr && (at = source.find(right, at)) != std::string::npos;
       at += std::strlen(wrong)) {
    source.replace(at, std::strlen(right), wrong);
  }
  const char* start = source.c_str();
  return driver->clCreateProgramWithSource(context, 1, &start, nullptr, code);
}

void record(cl_program program, const char* options, const std::string& folder) {
  std::size_t bytes = 0;
  driver->clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, nullptr, &bytes);
  std::string source(bytes + 1, '\0');
  driver->clGetProgramInfo(program, CL_PROGRAM_SOURCE, bytes, source.data(), nullptr);
  source.resize(source.find('\0'));
  const std::string text = std::string("// ") + (options != nullptr ? options : "") + "\n" + source;
  std::ofstream(folder + "/" + std::to_string(std::hash<std::string>()(text)) + ".cl") << text;
}

cl_int build(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
             void (*notify)(cl_program, void*), void* data) {
  if (const char* const folder = std::getenv("INLAY_POSE_RECORD")) record(program, options, folder);
  return driver->clBuildProgram(program, count, devices, options, notify, data);
}

}  // namespace

extern "C" cl_int clGetLayerInfo(cl_layer_info key, std::size_t room, void* to, std::size_t* needed) {
  constexpr cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  return key == CL_LAYER_API_VERSION ? answer(&version, sizeof version, room, to, needed) : CL_INVALID_VALUE;
}

// The loader passes on the calls whose entries are null.
extern "C" cl_int clInitLayer(cl_uint /*count*/, const cl_icd_dispatch* next, cl_uint* own_count,
                              const cl_icd_dispatch** own) {
  static cl_icd_dispatch entries{};
  entries.clGetDeviceInfo = device_info;
  entries.clGetKernelWorkGroupInfo = kernel_info;
  entries.clEnqueueNDRangeKernel = launch;
  entries.clCreateBuffer = create_buffer;
  entries.clCreateProgramWithSource = create_program;
  entries.clBuildProgram = build;
  driver = next;
  *own_count = sizeof entries / sizeof(void*);
  *own = &entries;
  return CL_SUCCESS;
}
