#include "src/backends/builtin_backends.hpp"

#include <inlay/detail/backend/absent_backend.hpp>
#include <inlay/detail/load/services.hpp>

namespace inlay::detail {

#if !INLAY_WITH_OPENCL
std::shared_ptr<Backend> make_opencl_backend() {
  return std::make_shared<AbsentBackend>("opencl", "this build of Inlay has no OpenCL support");
}
#endif

CompiledBackends compiled_backends() { return {{make_cpu_backend(), make_opencl_backend()}, {"cpu"}}; }

}  // namespace inlay::detail
