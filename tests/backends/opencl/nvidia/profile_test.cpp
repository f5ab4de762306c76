// What each generation of NVIDIA's devices is offered. Nothing here needs one.

#include "src/backends/opencl/nvidia/profile.hpp"

#include "src/backends/opencl/gemm/launches.hpp"
#include "tests/support/catch.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;
using detail::text;

DeviceProfile gpu(int compute_capability, std::size_t max_parameter_bytes = 32764) {
  DeviceProfile device{.is_gpu = true,
                       .compute_units = 132,
                       .max_group_size = 1024,
                       .max_group_extent = {1024, 1024, 64},
                       .local_memory_bytes = 48 << 10};
  amend_for_nvidia(device, {compute_capability, max_parameter_bytes});
  return device;
}

std::string core_names(const DeviceProfile& device) {
  std::string names;
  for (const CoreTiles& offered : device.vendor_cores) names += text(offered.core->name, " ");
  return names;
}

TEST_CASE("a device's compute capability decides its cores, attention and chains") {
  for (const int capability : {0, 75, 80, 89, 90, 120}) {
    INFO(capability);
    const DeviceProfile device = gpu(capability);
    CHECK(device.compiler_options == text(" -DHAS_PTX=", capability));
    CHECK(core_names(device) == (capability < 80    ? ""
                                 : capability == 90 ? "copying mma mma mma wgmma persistent wgmma persistent "
                                                    : "copying mma mma mma "));
    CHECK((device.tensor_attention != nullptr) == (capability >= 80));
    CHECK((device.batching != nullptr) == (capability == 90));
    CHECK((device.open_assembler != nullptr) == (capability > 0));
    CHECK(device.quirks.charges_for_events == (capability > 0));
  }
  CHECK(gpu(90, 4352).batching == nullptr);
}

TEST_CASE("tiles keep the names that tuning files store, and fit the device's local memory") {
  const auto first_and_last = [](const DeviceProfile& device, Form form, std::size_t core) {
    const std::vector<Tile> tiles = tiles_for(device, form, *device.vendor_cores.at(core).core);
    return text(tiles.front().name(), " to ", tiles.back().name());
  };
  CHECK(first_and_last(gpu(90), Form::f32, 0) == "copying 64x64x32x2 to copying 4x64x32x4");
  CHECK(first_and_last(gpu(90), Form::tensor_f16, 2) == "mma 128x128x64x3 to mma 16x64x64x8");
  CHECK(first_and_last(gpu(90), Form::tensor_f16, 4) == "wgmma 256x192x64x4 to mma 16x64x64x8");
  CHECK(first_and_last(gpu(80), Form::tensor_f16, 2) == "mma 64x64x64x2 to mma 16x64x64x4");
}

TEST_CASE("only a wgmma program is retargeted to sm_90a") {
  const DeviceProfile device = gpu(90);
  const Gemm gemm{.form = Form::tensor_f16};
  const std::vector<Tile> tiles = tiles_for(device, gemm.form, *device.vendor_cores.at(4).core);
  CHECK(gemm_source(device, gemm, tiles.back()).patch() == nullptr);
  const Source::Patch patch = gemm_source(device, gemm, tiles.front()).patch();
  REQUIRE(patch != nullptr);
  std::string ptx = ".target sm_90\n//sm_90a wgmma.fence;\n//sm_90a wgmma.commit_group;";
  REQUIRE(patch(ptx).ok());
  CHECK(ptx == ".target sm_90a\nwgmma.fence;\nwgmma.commit_group;");
  ptx = ".target sm_80";
  CHECK(!patch(ptx).ok());
}

}  // namespace

}  // namespace inlay::test
