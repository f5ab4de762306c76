#include "src/backends/opencl/variants/dot_cores.hpp"

namespace inlay::detail::opencl {
namespace {

struct Extension {
  std::string_view name;
  ByteDot dot;
};

constexpr Extension extensions[] = {
    {"cl_arm_integer_dot_product_accumulate_int8", {"DOT_ARM_ACCUMULATE", true}},
    {"cl_arm_integer_dot_product_int8", {"DOT_ARM", true}},
    {"cl_qcom_dot_product8", {"DOT_QUALCOMM", false}},
    {"cl_khr_integer_dot_product", {"DOT_KHR", false, "-cl-std=CL3.0"}},
};

constexpr Core dot{.name = "dot",
                   .add_files = [](Source& source, const Tile&) { source.file("gemm_core_portable.cl"); },
                   .is_portable = true,
                   .multiplies_bytes = true,
                   .splits_depth = false};

// No cost here is measured. Each is that of the portable tile with as many words.
// Core; rows, columns and depth; a work-item's rows and columns; stages; cost; general.
constexpr Tile tiles[] = {
    {&dot, 64, 64, 64, 8, 4, 2, {3733, 505, 405, 303}},
    {&dot, 128, 16, 64, 4, 4, 2, {3798, 392, 272, 161}},
    {&dot, 32, 32, 64, 4, 4, 2, {3400, 320, 150, 109}, true},
    {&dot, 4, 64, 64, 1, 4, 2, {3794, 125, 80, 14}, true},
};

}  // namespace

void add_dot_core(DeviceProfile& device) {
  for (const auto& [name, form] : extensions) {
    if (device.byte_dot.form.empty() && device.has_extension(name)) device.byte_dot = form;
  }
  if (!device.byte_dot.form.empty()) device.vendor_cores.push_back({Form::i8, &dot, tiles});
}

}  // namespace inlay::detail::opencl
