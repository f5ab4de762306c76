#include "src/backends/opencl/nvidia/gemm_cores.hpp"

#include "src/backends/opencl/nvidia/ptx_assembler.hpp"

namespace inlay::detail::opencl {
namespace {

// The compiler targets sm_90, so instructions that only sm_90a has are written as comments with this mark.
constexpr std::string_view sm_90a_mark = "//sm_90a ";
constexpr std::string_view sm_90_exit = "exit; /*sm_90*/";

// A program's binary is PTX text, which the driver assembles for whatever target it names.
Status retarget_to_sm_90a(std::string& ptx) {
  if (!name_sm_90a(ptx)) return fail(ErrorCode::unsupported, "the driver's programs are not sm_90 PTX");
  for (const std::string_view mark : {sm_90a_mark, sm_90_exit}) {
    for (std::size_t at = ptx.find(mark); at != std::string::npos; at = ptx.find(mark, at))
      ptx.erase(at, mark.size());
  }
  // The assembler lets warps trade registers only if it knows how many a work-group has.
  const std::size_t bounds = ptx.find(".reqntid");
  if (bounds != std::string::npos && ptx.find("setmaxnreg") != std::string::npos)
    ptx.insert(bounds, ".minnctapersm 1\n");
  return {};
}

void add_copying(Source& source, const Tile& /*tile*/) { source.file("gemm_core_portable.cl"); }

void add_mma(Source& source, const Tile& /*tile*/) {
  source.file("gemm_tensor_layout.cl").file("gemm_core_mma.cl");
}

void add_wgmma(Source& source, const Tile& tile) {
  use_wgmma(source).file("gemm_tensor_layout.cl").file("gemm_core_wgmma.cl");
  if (tile.core->gatherers > 0) source.define("GATHERERS", tile.core->gatherers);
  // A work-group that has its compute unit to itself must overlap its own rounds.
  source.define("UNFINISHED_ROUNDS", tile.stages > 4 || tile.stages * tile.stage_bytes() > (113 << 10));
}

constexpr int split_nanoseconds = 1150;
/// The portable core behind a pipeline of cp.async.
constexpr Core copying{"copying", "ptx.cl", add_copying, false, split_nanoseconds};
constexpr Core mma{"mma", "ptx.cl", add_mma, true, split_nanoseconds};
constexpr Core wgmma{.name = "wgmma",
                     .first_file = "ptx.cl",
                     .add_files = add_wgmma,
                     .uses_tensor_cores = true,
                     .split_nanoseconds = split_nanoseconds,
                     .is_tried_late = true};
constexpr Core persistent{.name = "persistent",
                          .first_file = "ptx.cl",
                          .add_files = add_wgmma,
                          .uses_tensor_cores = true,
                          .splits_depth = false,
                          .gatherers = 128,
                          .is_tried_late = true};

// The costs are fitted to measurements on an H200.
// Core; rows, columns and depth; a work-item's rows and columns; stages; cost; general.
constexpr Tile copying_tiles[] = {
    {&copying, 64, 64, 32, 8, 4, 2, {3886, 902, 762, 361}},
    {&copying, 64, 64, 16, 8, 4, 3, {3733, 505, 405, 303}, true},
    {&copying, 128, 16, 16, 4, 4, 2, {3798, 392, 272, 161}},
    {&copying, 64, 32, 16, 4, 4, 3, {3827, 324, 226, 182}},
    {&copying, 32, 64, 32, 4, 4, 3, {3411, 553, 429, 168}, true},
    {&copying, 32, 32, 32, 2, 4, 4, {3146, 333, 283, 109}},
    {&copying, 4, 64, 32, 1, 4, 4, {3794, 204, 135, 14}, true},
};

constexpr Tile tf32_tiles[] = {
    {&mma, 128, 128, 32, 8, 16, 3, {3817, 912, 754, 2069}},
    {&mma, 64, 64, 32, 4, 8, 4, {2838, 383, 274, 665}, true},
    {&mma, 64, 32, 32, 2, 8, 2, {3549, 417, 188, 233}},
    {&mma, 16, 64, 32, 2, 8, 8, {2825, 237, 139, 610}, true},
};

constexpr Tile persistent_half_tiles[] = {
    {&persistent, 128, 256, 64, 2, 64, 4, {2330, 601, 588, 3464}},
    {&persistent, 192, 192, 64, 2, 48, 4, {3220, 717, 649, 2690}},
    {&persistent, 128, 192, 64, 2, 48, 5, {4148, 452, 452, 1774}},
    {&persistent, 192, 128, 64, 2, 32, 5, {4458, 465, 465, 1739}},
    {&persistent, 128, 160, 64, 2, 40, 6, {3608, 406, 406, 1679}},
    {&persistent, 128, 128, 64, 2, 32, 6, {3864, 317, 317, 1414}},
    {&persistent, 128, 96, 64, 2, 24, 7, {3898, 272, 272, 1028}},
    {&persistent, 192, 64, 64, 2, 16, 6, {3076, 440, 380, 1245}},
    {&persistent, 192, 32, 64, 2, 8, 4, {2554, 511, 404, 471}},
};

constexpr Tile persistent_byte_tiles[] = {
    {&persistent, 128, 256, 128, 2, 64, 3, {3800, 665, 665, 1800}},
    {&persistent, 192, 128, 128, 2, 32, 4, {3800, 530, 530, 1300}},
    {&persistent, 128, 128, 128, 2, 32, 5, {3800, 370, 370, 1000}},
    {&persistent, 192, 96, 128, 2, 24, 4, {3800, 430, 430, 1000}},
    {&persistent, 192, 64, 128, 2, 16, 4, {3800, 380, 380, 700}},
    {&persistent, 192, 32, 128, 2, 8, 4, {3800, 300, 300, 400}},
};

constexpr Tile wgmma_half_tiles[] = {
    {&wgmma, 256, 192, 64, 2, 48, 4, {1587, 1049, 980, 5783}},
    {&wgmma, 128, 256, 64, 2, 64, 4, {1297, 665, 665, 4037}},
    {&wgmma, 128, 160, 64, 2, 40, 3, {3100, 520, 490, 1700}},
    {&wgmma, 128, 128, 64, 2, 32, 3, {3017, 429, 401, 1369}, true},
    {&wgmma, 64, 192, 64, 2, 48, 3, {2993, 365, 365, 1170}},
    {&wgmma, 128, 96, 64, 2, 24, 4, {3041, 363, 291, 1684}},
    {&wgmma, 64, 96, 64, 2, 24, 5, {3250, 247, 196, 761}},
    {&wgmma, 128, 64, 64, 2, 16, 3, {2668, 396, 322, 803}},
    {&wgmma, 64, 128, 64, 2, 32, 4, {3107, 266, 242, 827}},
    {&wgmma, 64, 128, 64, 2, 32, 3, {3263, 279, 233, 652}},
    {&wgmma, 64, 128, 64, 2, 32, 1, {3453, 701, 350, 366}},
    {&wgmma, 64, 64, 64, 2, 16, 6, {2840, 225, 225, 542}},
    {&wgmma, 64, 64, 64, 2, 16, 2, {3520, 370, 201, 247}},
    {&wgmma, 64, 64, 64, 2, 16, 1, {3234, 207, 111, 293}},
};

constexpr Tile mma_half_tiles[] = {
    {&mma, 128, 128, 64, 8, 16, 3, {3418, 741, 642, 1299}},
    {&mma, 64, 64, 64, 4, 8, 4, {2922, 313, 239, 419}, true},
    {&mma, 64, 32, 64, 2, 8, 2, {3561, 290, 160, 143}},
    {&mma, 64, 32, 64, 2, 8, 1, {3104, 129, 65, 236}},
    {&mma, 32, 64, 64, 2, 8, 6, {2908, 234, 177, 333}},
    {&mma, 32, 32, 64, 2, 8, 8, {2724, 213, 120, 361}},
    {&mma, 16, 64, 64, 2, 8, 8, {3133, 101, 156, 365}, true},
};

constexpr Tile wgmma_byte_tiles[] = {
    {&wgmma, 128, 128, 128, 2, 32, 3, {3017, 429, 401, 1700}, true},
    {&wgmma, 128, 64, 128, 2, 16, 3, {2668, 396, 322, 900}},
    {&wgmma, 64, 128, 128, 2, 32, 4, {3107, 266, 242, 1000}},
    {&wgmma, 64, 128, 128, 2, 32, 2, {3263, 379, 233, 800}},
    {&wgmma, 64, 128, 128, 2, 32, 1, {3453, 701, 300, 500}},
    {&wgmma, 64, 64, 128, 2, 16, 6, {2840, 225, 225, 600}},
    {&wgmma, 64, 64, 128, 2, 16, 2, {3520, 370, 201, 330}},
    {&wgmma, 64, 64, 128, 2, 16, 1, {3234, 207, 111, 330}},
};

constexpr Tile mma_byte_tiles[] = {
    {&mma, 128, 128, 128, 8, 16, 3, {3418, 741, 642, 1700}},
    {&mma, 64, 64, 128, 4, 8, 4, {2922, 313, 239, 520}, true},
    {&mma, 64, 32, 128, 2, 8, 2, {3561, 290, 160, 190}},
    {&mma, 64, 32, 128, 2, 8, 1, {3104, 129, 65, 236}},
    {&mma, 32, 64, 128, 2, 8, 6, {2908, 234, 177, 360}},
    {&mma, 32, 32, 128, 2, 8, 8, {2724, 213, 120, 380}},
    {&mma, 16, 64, 128, 2, 8, 8, {3133, 101, 156, 380}, true},
};

}  // namespace

Source& use_wgmma(Source& source) {
  return source.file("wgmma.cl")
      .define("SM_90A", text("\"", sm_90a_mark, "\""))
      .define("SM_90_EXIT", text("\"", sm_90_exit, "\""))
      .patch_binary(retarget_to_sm_90a);
}

std::vector<CoreTiles> nvidia_gemm_cores(int compute_capability) {
  if (compute_capability < 80) return {};
  std::vector<CoreTiles> cores = {{Form::f32, &copying, copying_tiles},
                                  {Form::tensor_tf32, &mma, tf32_tiles},
                                  {Form::tensor_f16, &mma, mma_half_tiles},
                                  {Form::tensor_i8, &mma, mma_byte_tiles}};
  if (compute_capability != 90) return cores;
  cores.push_back({Form::tensor_f16, &wgmma, wgmma_half_tiles});
  cores.push_back({Form::tensor_f16, &persistent, persistent_half_tiles});
  cores.push_back({Form::tensor_i8, &wgmma, wgmma_byte_tiles});
  cores.push_back({Form::tensor_i8, &persistent, persistent_byte_tiles});
  return cores;
}

}  // namespace inlay::detail::opencl
