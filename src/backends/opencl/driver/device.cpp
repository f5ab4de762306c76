#include "src/backends/opencl/driver/device.hpp"

#include <algorithm>
#include <charconv>

namespace inlay::detail::opencl {
namespace {

// 12 for "OpenCL 1.2 ..." and for "OpenCL C 1.2 ...".
int version_in(std::string_view words) {
  const char* const end = words.data() + words.size();
  int major = 0;
  int minor = 0;
  const char* const dot =
      std::from_chars(words.data() + std::min(words.find_first_of("0123456789"), words.size()), end, major)
          .ptr;
  if (dot != end) std::from_chars(dot + 1, end, minor);
  return 10 * major + minor;
}

std::string refusal_of(DeviceQueries& query, const DeviceProfile& device) {
  for (const cl_device_info key : {CL_DEVICE_VERSION, CL_DEVICE_OPENCL_C_VERSION}) {
    const std::string version = query.text(key);
    if (version_in(version) < 12) return text("it has ", version, ", and the kernels need 1.2");
  }
  // The rest are promised by the full profile.
  if (query.value<cl_bool>(CL_DEVICE_ENDIAN_LITTLE) == 0) return "it is big-endian";
  if (query.text(CL_DEVICE_PROFILE) != "EMBEDDED_PROFILE") return {};
  if (!device.has_extension("cles_khr_int64")) return "it has the embedded profile without 64-bit integers";
  constexpr cl_device_fp_config needed = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
  if ((query.value<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & needed) != needed)
    return "its floats lack infinities, or do not round to the nearest";
  if (query.value<std::size_t>(CL_DEVICE_MAX_PARAMETER_SIZE) < 1024)
    return "its kernels take less than 1024 bytes of arguments";
  return {};
}

std::string subgroup_options_of(const DeviceProfile& device) {
  if (device.has_extension("cl_intel_subgroups")) return "-DSHUFFLE_XOR=intel_sub_group_shuffle_xor";
  const int version = version_in(device.driver);
  if (version < 20 || !device.has_extension("cl_khr_subgroup_shuffle")) return {};
  return text("-cl-std=CL", version < 30 ? 2 : 3, ".0 -DSHUFFLE_XOR=sub_group_shuffle_xor");
}

// A driver that will not say has none of these.
void add_optional_features(DeviceQueries query, DeviceProfile& device) {
  constexpr cl_device_info half_config = 0x1033;
  device.multiplies_halves = device.has_extension("cl_khr_fp16") &&
                             (query.value<cl_device_fp_config>(half_config) & CL_FP_DENORM) != 0;
  if (query.value<cl_bool>(CL_DEVICE_IMAGE_SUPPORT) != 0)
    device.max_image_pixels = query.value<std::size_t>(CL_DEVICE_IMAGE_MAX_BUFFER_SIZE);
  device.subgroup_options = subgroup_options_of(device);
}

DeviceProfile describe(DeviceQueries& query) {
  DeviceProfile device{
      .id = query.id,
      .name = query.text(CL_DEVICE_NAME),
      .driver = query.text(CL_DEVICE_VERSION) + ", driver " + query.text(CL_DRIVER_VERSION),
      .extensions = query.text(CL_DEVICE_EXTENSIONS),
      .is_gpu = (query.value<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
      .unified_memory = query.value<cl_bool>(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
      .exact_division = (query.value<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) &
                         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      .has_own_local_memory = query.value<cl_device_local_mem_type>(CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL,
      .compute_units = static_cast<int>(query.value<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS)),
      .max_group_size = query.value<std::size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE),
      .max_group_extent = query.value<std::array<std::size_t, 3>>(CL_DEVICE_MAX_WORK_ITEM_SIZES),
      .local_memory_bytes = query.value<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE),
      .global_memory_bytes = query.value<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE),
      .max_buffer_bytes = query.value<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
  };
  device.refusal = refusal_of(query, device);
  add_optional_features(query, device);
  if (!device.exact_division) device.compiler_options += " -DROUGH_DIVISION";
  // About half a second on the weakest compute unit that we know of. Watchdogs allow one to ten.
  if (device.is_gpu) device.most_launch_work = 0x1p30 * device.compute_units;
  return device;
}

/// Runs one of OpenCL's count-then-fill listings. A failure lists nothing.
template <class Id, class List>
std::vector<Id> enumerate(List list) {
  cl_uint count = 0;
  if (list(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  if (list(count, ids.data(), nullptr) != CL_SUCCESS) return {};
  return ids;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

Result<DeviceProfile> unless_refused(const DeviceProfile& device) {
  if (device.refusal.empty()) return device;
  return fail(ErrorCode::unavailable, "the OpenCL device ", device.name, " cannot be used: ", device.refusal);
}

}  // namespace

std::vector<DeviceProfile> query_devices(const Api& api, AmendProfile amend) {
  std::vector<DeviceProfile> devices;
  for (cl_platform_id platform : enumerate<cl_platform_id>(api.clGetPlatformIDs)) {
    const auto list = [&](cl_uint room, cl_device_id* ids, cl_uint* count) {
      return api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, ids, count);
    };
    for (cl_device_id id : enumerate<cl_device_id>(list)) {
      DeviceQueries query{api, id};
      DeviceProfile device = describe(query);
      amend(query, device);
      const bool usable = query.value<cl_bool>(CL_DEVICE_AVAILABLE) != 0 &&
                          query.value<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) != 0;
      if (usable && !query.failed) devices.push_back(std::move(device));
    }
  }
  return devices;
}

Result<DeviceProfile> choose_device(const std::vector<DeviceProfile>& devices, std::string_view choice) {
  if (devices.empty()) return fail(ErrorCode::unavailable, "no OpenCL driver offers a device");

  std::size_t index = 0;
  const char* const end = choice.data() + choice.size();
  const auto number = std::from_chars(choice.data(), end, index);
  if (number.ec == std::errc() && number.ptr == end && index < devices.size())
    return unless_refused(devices[index]);

  const bool by_kind = choice == "gpu" || choice == "any";
  // "4090" is part of a name, but "1" is an index and nothing else.
  const bool by_name = !by_kind && (number.ptr != end || choice.size() > 2);
  std::vector<const DeviceProfile*> matches;
  for (const DeviceProfile& device : devices) {
    if ((by_kind && device.is_gpu) ||
        (by_name && lower_case(device.name).find(lower_case(choice)) != std::string::npos))
      matches.push_back(&device);
  }
  for (const DeviceProfile& device : devices) {
    if (choice == "any") matches.push_back(&device);
  }
  for (const DeviceProfile* device : matches) {
    if (device->refusal.empty()) return *device;
  }
  if (!matches.empty()) return unless_refused(*matches.front());

  std::string message = "no OpenCL device matches opencl.device \"" + std::string(choice) + "\"; there is";
  for (std::size_t i = 0; i < devices.size(); ++i) {
    message += (i == 0 ? " " : ", ") + std::to_string(i) + ": " + devices[i].name;
  }
  return fail(ErrorCode::unavailable, message);
}

}  // namespace inlay::detail::opencl
