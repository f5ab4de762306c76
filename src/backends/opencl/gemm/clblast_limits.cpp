#include "src/backends/opencl/gemm/clblast_limits.hpp"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "src/backends/opencl/gemm/tiles.hpp"

namespace inlay::detail::opencl {
namespace {

using Parameters = std::unordered_map<std::string, std::size_t>;
using Retrieve = int(cl_device_id, const std::string& kernel, int precision, Parameters& to);

// Only its C++ interface tells, and that only to a program with the same standard library.
#if _GLIBCXX_USE_CXX11_ABI && !defined(_GLIBCXX_DEBUG)
constexpr const char* retrieve_symbol =
    "_ZN7clblast18RetrieveParametersEP13_cl_device_idRKNSt7__cxx1112basic_stringIcSt11char_"
    "traitsIcESaIcEEENS_9"
    "PrecisionERSt13unordered_mapIS7_mSt4hashIS7_ESt8equal_toIS7_ESaISt4pairIS8_mEEE";
#else
constexpr const char* retrieve_symbol = "";
#endif

/// Those of all the kernels of its GEMM, whose names do not clash.
Result<Parameters> tuning_for(const Context& context) {
  INLAY_ASSIGN(const platform::SharedLibrary library, open_clblast());
  Retrieve* const retrieve = library.find<Retrieve>(retrieve_symbol);
  if (retrieve == nullptr) return fail(ErrorCode::unavailable, "CLBlast's tuning cannot be read");
  if (library.find<decltype(clCreateKernel)>("clCreateKernel") != context.api().clCreateKernel)
    return fail(ErrorCode::unavailable, "CLBlast is linked with another OpenCL library");
  Parameters parameters;
  for (const char* kernel :
       {"GemmRoutine", "Xgemm", "XgemmDirect", "Copy", "Pad", "Transpose", "Padtranspose"}) {
    constexpr int single_precision = 32;
    if (retrieve(context.device().id, kernel, single_precision, parameters) != 0)
      return fail(ErrorCode::unsupported, "CLBlast has no tuning for the device");
  }
  return parameters;
}

bool repacks(Parameters& p, const PlainGemm& gemm) {
  const std::size_t side = p["XGEMM_MIN_INDIRECT_SIZE"];
  return gemm.rows * gemm.columns * gemm.depth >= side * side * side;
}

struct KernelNeeds {
  std::size_t items_across, items_down, local_floats;
};

// They are one program, which may not build unless all of them fit.
std::vector<KernelNeeds> kernel_needs(Parameters& p) {
  const std::size_t side = p["PADTRA_WPT"] * p["PADTRA_TILE"];
  return {
      {p["MDIMC"], p["NDIMC"], p["KWG"] * (p["SA"] * p["MWG"] + p["SB"] * p["NWG"])},
      {p["MDIMCD"], p["NDIMCD"], p["WGD"] * (2 * p["WGD"] + p["PADA"] + p["PADB"])},
      {p["COPY_DIMX"], p["COPY_DIMY"], 0},
      {p["PAD_DIMX"], p["PAD_DIMY"], 0},
      {p["TRA_DIM"], p["TRA_DIM"],
       p["TRA_WPT"] * p["TRA_WPT"] * p["TRA_DIM"] * (p["TRA_DIM"] + p["TRA_PAD"])},
      {p["PADTRA_TILE"], p["PADTRA_TILE"], side * (side + p["PADTRA_PAD"])},
  };
}

}  // namespace

Status check_clblast_limits(const Context& context, const PlainGemm& gemm, std::size_t max_group_size) {
  const DeviceProfile& device = context.device();
  INLAY_ASSIGN(Parameters p, tuning_for(context));
  for (const auto& [across, down, local_floats] : kernel_needs(p)) {
    if (across * down > max_group_size || across > device.max_group_extent[0] ||
        down > device.max_group_extent[1])
      return fail(ErrorCode::unsupported, "CLBlast's work-groups are larger than the device allows");
    if (local_floats * sizeof(float) > device.local_memory_bytes)
      return fail(ErrorCode::unsupported, "CLBlast needs more local memory than the device has");
  }
  if (!repacks(p, gemm)) return {};
  // It has no way to tell its version.
  if (p["GEMMK"] == 1 && p["MWG"] != p["NWG"])
    return fail(ErrorCode::unsupported,
                "CLBlast's tuning for the device gives wrong results before its 1.6.3");
  const std::size_t padding = std::max({p["MWG"], p["NWG"], p["KWG"] * p["KREG"]});
  const std::size_t rows = gemm.rows + padding;
  const std::size_t columns = gemm.columns + padding;
  const std::size_t floats = rows * columns + (rows + columns) * (gemm.depth + padding);
  if (std::cmp_greater(floats * sizeof(float), spare_scratch_bytes(device)))
    return fail(ErrorCode::unsupported, "CLBlast's scratch is too much for the device's largest allocation");
  return {};
}

bool clblast_repacks(const Context& context, const PlainGemm& gemm) {
  Result<Parameters> parameters = tuning_for(context);
  return parameters && repacks(*parameters, gemm);
}

}  // namespace inlay::detail::opencl
