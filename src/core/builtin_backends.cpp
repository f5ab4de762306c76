#include "src/core/builtin_backends.hpp"

#include <inlay/runtime/platform.hpp>

namespace inlay::detail {

#if !INLAY_WITH_OPENCL
namespace {

/// Keeps options that name OpenCL valid, so that one configuration serves every build.
class AbsentOpenCl final : public Backend {
 public:
  std::string id() const override { return "opencl"; }

  void check_options(Settings& settings) const override {
    const std::string prefix = id() + '.';
    for (const auto& [key, setting] : settings.options().settings) {
      if (key.starts_with(prefix)) settings.find(key.substr(prefix.size()));
    }
  }

  std::vector<DeviceInfo> devices() override {
    return {{.backend = id(), .available = false, .reason = reason}};
  }
  Result<std::unique_ptr<Target>> open(Settings& /*settings*/) override {
    return fail(ErrorCode::unavailable, reason);
  }

 private:
  static constexpr const char* reason = "this build of Inlay has no OpenCL support";
};

}  // namespace

std::shared_ptr<Backend> make_opencl_backend() { return std::make_shared<AbsentOpenCl>(); }
#endif

CompiledBackends compiled_backends() { return {{make_cpu_backend(), make_opencl_backend()}, {"cpu"}}; }

}  // namespace inlay::detail
