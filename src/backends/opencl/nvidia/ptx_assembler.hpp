#pragma once

#include <memory>
#include <optional>
#include <string>

#include "src/backends/opencl/driver/profile.hpp"

namespace inlay::detail::opencl {

/// Makes sm_90a the target of a program for sm_90. False if it is for another.
bool name_sm_90a(std::string& ptx);

/// Turns PTX into machine code. What NVIDIA's OpenCL driver gives as a program's binary is PTX, which it
/// would assemble again at every load; it also takes machine code, but only its CUDA interface hands that
/// out.
///
/// It holds a CUDA context of its own, current on the thread that made it, so keep it briefly.
class PtxAssembler final : public Assembler {
 public:
  /// For a device such as 90. Null where the driver has no CUDA interface, or no room for a context.
  static std::unique_ptr<PtxAssembler> open(int compute_capability);
  PtxAssembler(const PtxAssembler&) = delete;
  PtxAssembler& operator=(const PtxAssembler&) = delete;
  ~PtxAssembler() override;

  std::optional<std::string> assemble(const std::string& ptx) const override;

 private:
  PtxAssembler() = default;

  void* context_ = nullptr;
};

}  // namespace inlay::detail::opencl
