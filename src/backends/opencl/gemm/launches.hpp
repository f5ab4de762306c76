#pragma once

#include "src/backends/opencl/exec/step.hpp"
#include "src/backends/opencl/gemm/tiles.hpp"

namespace inlay::detail::opencl {

/// The kernel's argument, with the epilogue filled in.
Problem with_epilogue(const Gemm& gemm);

/// The program of a file whose kernels read the GEMM's input or apply its epilogue.
Source pass_source(const Gemm& gemm, std::string_view file);
Result<Program> pass_program(LaunchStep& step, const Gemm& gemm, std::string_view file);

/// The program that runs `gemm` in tiles of this shape. It depends on no size.
Source gemm_source(const DeviceProfile& device, const Gemm& gemm, const Tile& tile);

/// Builds that program, and checks that the device can run it. It, or its core, is also tried on a sample.
Result<Program> build_gemm(const std::shared_ptr<Context>& context, const Gemm& gemm, const Tile& tile);

/// Whether the GEMM is a plain fp32 one, which CLBlast can do.
bool suits_clblast(const Gemm& gemm);

/// For such a GEMM: see check_clblast_limits.
Status check_clblast(Context& context, const Gemm& gemm);

/// Whether CLBlast gave the answer of `own`, on made-up data, for the first GEMM that took the same kernels.
bool clblast_passes(const std::shared_ptr<Context>& context, Gemm gemm, const Choice& own);

/// Adds the launches that compute `gemm`.
Status add_gemm(LaunchStep& step, const Gemm& gemm, const Choice& choice);

/// Adds a launch that writes `a` out as aligned rows, and gives the GEMM that reads those.
Result<Gemm> add_unfolding(LaunchStep& step, const Gemm& gemm);

}  // namespace inlay::detail::opencl
