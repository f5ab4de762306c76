#include "src/backends/opencl/driver/device.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

#include "src/backends/opencl/nvidia/table.hpp"

namespace inlay::detail::opencl {
namespace {

// From cl_nv_device_attribute_query.
constexpr cl_device_info compute_capability_major = 0x4000;
constexpr cl_device_info compute_capability_minor = 0x4001;

/// Reads a device's properties and remembers whether any query failed.
struct Queries {
  const Api& api;
  cl_device_id id;
  bool failed = false;

  template <class T>
  T value(cl_device_info key) {
    T result{};
    failed |= api.clGetDeviceInfo(id, key, sizeof result, &result, nullptr) != CL_SUCCESS;
    return result;
  }

  std::string text(cl_device_info key) {
    std::size_t size = 0;
    failed |= api.clGetDeviceInfo(id, key, 0, nullptr, &size) != CL_SUCCESS;
    std::string result(size + 1, '\0');
    failed |= api.clGetDeviceInfo(id, key, size, result.data(), nullptr) != CL_SUCCESS;
    result.resize(result.find('\0'));
    return result;
  }
};

Hardware describe(Queries& query) {
  Hardware device{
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
  if (device.has_extension("cl_nv_device_attribute_query")) {
    device.compute_capability = static_cast<int>(10 * query.value<cl_uint>(compute_capability_major) +
                                                 query.value<cl_uint>(compute_capability_minor));
  }
  device.runs_chains =
      device.compute_capability == 90 && query.value<std::size_t>(CL_DEVICE_MAX_PARAMETER_SIZE) >=
                                             chain_handles * sizeof(cl_mem) + sizeof(ChainTable);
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

}  // namespace

bool Hardware::has_extension(std::string_view extension) const {
  return (' ' + extensions + ' ').find(' ' + std::string(extension) + ' ') != std::string::npos;
}

std::size_t Hardware::group_size(std::size_t wanted) const {
  constexpr std::uint64_t bytes_per_item = 32;
  const auto room = static_cast<std::size_t>(std::max<std::uint64_t>(local_memory_bytes / bytes_per_item, 1));
  return std::bit_floor(std::min({wanted, max_group_size, max_group_extent[0], room}));
}

std::vector<Hardware> list_devices(const Api& api) {
  std::vector<Hardware> devices;
  for (cl_platform_id platform : enumerate<cl_platform_id>(api.clGetPlatformIDs)) {
    const auto list = [&](cl_uint room, cl_device_id* ids, cl_uint* count) {
      return api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, ids, count);
    };
    for (cl_device_id id : enumerate<cl_device_id>(list)) {
      Queries query{api, id};
      Hardware device = describe(query);
      const bool usable = query.value<cl_bool>(CL_DEVICE_AVAILABLE) != 0 &&
                          query.value<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) != 0;
      if (usable && !query.failed) devices.push_back(std::move(device));
    }
  }
  return devices;
}

Result<Hardware> choose_device(const std::vector<Hardware>& devices, std::string_view choice) {
  if (devices.empty()) return fail(ErrorCode::unavailable, "no OpenCL driver offers a device");

  std::size_t index = 0;
  const char* const end = choice.data() + choice.size();
  const auto number = std::from_chars(choice.data(), end, index);
  if (number.ec == std::errc() && number.ptr == end && index < devices.size()) return devices[index];

  const bool by_kind = choice == "gpu" || choice == "any";
  // "4090" is part of a name, but "1" is an index and nothing else.
  const bool by_name = !by_kind && (number.ptr != end || choice.size() > 2);
  for (const Hardware& device : devices) {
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
