#include "src/backends/opencl/driver/device.hpp"

#include <charconv>

namespace inlay::detail::opencl {
namespace {

DeviceProfile describe(DeviceQueries& query) {
  return {
      .id = query.id,
      .name = query.text(CL_DEVICE_NAME),
      .driver = query.text(CL_DEVICE_VERSION) + ", driver " + query.text(CL_DRIVER_VERSION),
      .extensions = query.text(CL_DEVICE_EXTENSIONS),
      .is_gpu = (query.value<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
      .unified_memory = query.value<cl_bool>(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
      .exact_division = (query.value<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) &
                         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      .compute_units = static_cast<int>(query.value<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS)),
      .max_group_size = query.value<std::size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE),
      .max_group_extent = query.value<std::array<std::size_t, 3>>(CL_DEVICE_MAX_WORK_ITEM_SIZES),
      .local_memory_bytes = query.value<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE),
      .global_memory_bytes = query.value<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE),
      .max_buffer_bytes = query.value<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
  };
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
  if (number.ec == std::errc() && number.ptr == end && index < devices.size()) return devices[index];

  const bool by_kind = choice == "gpu" || choice == "any";
  // "4090" is part of a name, but "1" is an index and nothing else.
  const bool by_name = !by_kind && (number.ptr != end || choice.size() > 2);
  for (const DeviceProfile& device : devices) {
    if (by_kind && device.is_gpu) return device;
    if (by_name && lower_case(device.name).find(lower_case(choice)) != std::string::npos) return device;
  }
  if (choice == "any") return devices.front();

  std::string message = "no OpenCL device matches opencl.device \"" + std::string(choice) + "\"; there is";
  for (std::size_t i = 0; i < devices.size(); ++i) {
    message += (i == 0 ? " " : ", ") + std::to_string(i) + ": " + devices[i].name;
  }
  return fail(ErrorCode::unavailable, message);
}

}  // namespace inlay::detail::opencl
