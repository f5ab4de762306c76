#include "src/backends/opencl/nvidia/profile.hpp"

#include <limits>

#include "src/backends/opencl/nvidia/attention.hpp"
#include "src/backends/opencl/nvidia/batching.hpp"
#include "src/backends/opencl/nvidia/gemm_cores.hpp"
#include "src/backends/opencl/nvidia/ptx_assembler.hpp"
#include "src/backends/opencl/nvidia/table.hpp"
#include "src/backends/opencl/nvidia/token_kernels.hpp"

namespace inlay::detail::opencl {

NvidiaDevice query_nvidia(DeviceQueries& query, const DeviceProfile& device) {
  // PoCL lists the extension for such a card too, but has its own compiler: "OpenCL 3.0 PoCL HSTR:
  // CUDA-sm_75".
  const bool is_nvidias_driver = device.driver.find(" CUDA") == std::string_view("OpenCL 3.0").size();
  if (!is_nvidias_driver || !device.has_extension("cl_nv_device_attribute_query")) return {};
  constexpr cl_device_info capability_major = 0x4000;
  constexpr cl_device_info capability_minor = 0x4001;
  return {
      static_cast<int>(10 * query.value<cl_uint>(capability_major) + query.value<cl_uint>(capability_minor)),
      query.value<std::size_t>(CL_DEVICE_MAX_PARAMETER_SIZE)};
}

void amend_for_nvidia(DeviceProfile& device, const NvidiaDevice& nvidia) {
  const int capability = nvidia.compute_capability;
  device.compiler_options += text(" -DHAS_PTX=", capability);
  if (capability == 0) return;

  device.vendor_properties.emplace_back("compute_capability", text(capability));
  device.quirks.understates_buffer_size =
      true;  // It reports a quarter of its memory, and allocates all of it.
  device.quirks.understates_local_memory = true;
  device.quirks.understates_kernel_groups = true;  // It answers 256 for every kernel.
  device.quirks.pins_host_allocations = true;
  device.quirks.charges_for_events = true;
  device.quirks.starts_unflushed = true;
  device.quirks.compiles_in_turn = true;
  device.is_measured = true;
  // The kernels' PTX forms cannot be launched in slices.
  device.most_launch_work = std::numeric_limits<double>::infinity();
  device.open_assembler = [capability] { return PtxAssembler::open(capability); };
  device.vendor_cores = nvidia_gemm_cores(capability);
  if (capability >= 61) device.byte_dot = {"DOT_PTX"};
  if (capability >= 80) device.tensor_attention = &tensor_attention(capability);
  if (capability != 90) return;

  // It runs programs with up to 227 KB, though the driver reports 48.
  device.vendor_local_bytes = 226 << 10;
  device.token_kernels = &chained_token_kernels();
  if (nvidia.max_parameter_bytes >= chain_handles * sizeof(cl_mem) + sizeof(ChainTable))
    device.batching = &chain_batching();
}

}  // namespace inlay::detail::opencl
