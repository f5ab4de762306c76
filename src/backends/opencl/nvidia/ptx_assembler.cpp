#include "src/backends/opencl/nvidia/ptx_assembler.hpp"

#include <cstdint>
#include <cstring>

#include "src/platform/library_names.hpp"
#include "src/platform/shared_library.hpp"

namespace inlay::detail::opencl {
namespace {

// From CUDA's driver interface, whose headers the build does not need.
constexpr int capability_major = 75;
constexpr int capability_minor = 76;
constexpr int jit_target = 9;
constexpr std::uintptr_t target_90a = 0x10000 + 90;
constexpr int input_ptx = 1;

/// Whether the call exists and succeeds. The arguments must have exactly the types that it declares.
template <class... Arguments>
bool call(const char* name, Arguments... arguments) {
  const auto library = platform::SharedLibrary::open_installed(platform::library_names().cuda);
  auto* const function = library ? library->find<int(Arguments...)>(name) : nullptr;
  return function != nullptr && function(arguments...) == 0;
}

std::optional<std::string> link_program(const std::string& ptx, bool for_sm_90a) {
  int option = jit_target;
  void* value = reinterpret_cast<void*>(target_90a);  // NOLINT(performance-no-int-to-ptr): CUDA's convention
  const unsigned options = for_sm_90a ? 1 : 0;
  void* link = nullptr;
  if (!call("cuLinkCreate_v2", options, &option, &value, &link)) return std::nullopt;
  const auto destroy = [](void* state) { call("cuLinkDestroy", state); };
  const std::unique_ptr<void, decltype(destroy)> owner(link, destroy);
  void* code = nullptr;
  std::size_t size = 0;
  if (!call("cuLinkAddData_v2", link, input_ptx, ptx.c_str(), std::strlen(ptx.c_str()) + 1, "program", 0U,
            &option, &value) ||
      !call("cuLinkComplete", link, &code, &size))
    return std::nullopt;
  return std::string(static_cast<const char*>(code), size);
}

}  // namespace

bool name_sm_90a(std::string& ptx) {
  constexpr std::string_view target = ".target sm_90";
  const std::size_t place = ptx.find(target);
  if (place == std::string::npos) return false;
  if (ptx[place + target.size()] != 'a') ptx.insert(place + target.size(), "a");
  return true;
}

std::unique_ptr<PtxAssembler> PtxAssembler::open(int compute_capability) {
  std::unique_ptr<PtxAssembler> assembler(new PtxAssembler);
  if (!call("cuInit", 0U)) return nullptr;
  for (int ordinal = 0, device = 0; call("cuDeviceGet", &device, ordinal); ++ordinal) {
    int major = 0;
    int minor = 0;
    if (call("cuDeviceGetAttribute", &major, capability_major, device) &&
        call("cuDeviceGetAttribute", &minor, capability_minor, device) &&
        10 * major + minor == compute_capability)
      return call("cuCtxCreate_v2", &assembler->context_, 0U, device) ? std::move(assembler) : nullptr;
  }
  return nullptr;
}

PtxAssembler::~PtxAssembler() {
  if (context_ != nullptr) call("cuCtxDestroy_v2", context_);
}

std::optional<std::string> PtxAssembler::assemble(const std::string& ptx) const {
  const bool is_ptx = ptx.starts_with("//");
  if (context_ == nullptr || !is_ptx) return std::nullopt;
  if (ptx.find(".target sm_90a") == std::string::npos) {
    if (std::optional<std::string> code = link_program(ptx, false)) return code;
  }
  // Unlike the OpenCL driver, the linker allows over 48 KB of local memory only for sm_90a.
  std::string retargeted = ptx;
  return name_sm_90a(retargeted) ? link_program(retargeted, true) : std::nullopt;
}

}  // namespace inlay::detail::opencl
