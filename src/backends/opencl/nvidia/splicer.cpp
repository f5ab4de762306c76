#include "src/backends/opencl/nvidia/splicer.hpp"

#include <algorithm>
#include <map>

#include "kernels/opencl/sources.hpp"
#include "src/backends/opencl/driver/command.hpp"
#include "src/backends/opencl/nvidia/ptx_kernel.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::string_view await_mark = "//await_earlier_launches";
constexpr std::string_view prefetch_mark = "//await_earlier_launches prefetching";
/// It comments out an instruction that is only for a kernel which runs beside an earlier one.
constexpr std::string_view follower_mark = "//unless_first ";
constexpr std::string_view group_barrier = "bar.sync %chain_barrier, %chain_size;\n";

bool has(std::string_view line, std::string_view mark) { return line.find(mark) != std::string_view::npos; }

using Blanks = std::map<std::string_view, std::string>;

/// One of kernels/opencl/nvidia/chain*.ptx, with each `name` filled in.
std::string filled(std::string_view file, Blanks blanks = {}) {
#define INLAY_OFFSET(Struct, field) {#field, text(offsetof(Struct, field))}
  blanks.insert({INLAY_OFFSET(ChainEntry, first_task),  INLAY_OFFSET(ChainEntry, kernel),
                 INLAY_OFFSET(ChainEntry, groups),      INLAY_OFFSET(ChainEntry, groups_per_task),
                 INLAY_OFFSET(ChainEntry, group_size),  INLAY_OFFSET(ChainEntry, per_warp),
                 INLAY_OFFSET(ChainEntry, deep),        INLAY_OFFSET(ChainEntry, tasks),
                 INLAY_OFFSET(ChainEntry, across),      INLAY_OFFSET(ChainEntry, down),
                 INLAY_OFFSET(ChainCounts, marks),      INLAY_OFFSET(ChainCounts, tickets),
                 INLAY_OFFSET(ChainCounts, gave_up),    INLAY_OFFSET(ChainTable, full_roll),
                 INLAY_OFFSET(ChainTable, roll_looks),  INLAY_OFFSET(ChainCounts, roll),
                 INLAY_OFFSET(ChainCounts, berths),     INLAY_OFFSET(ChainTable, launch_mark),
                 INLAY_OFFSET(ChainCounts, departures), INLAY_OFFSET(ChainTable, patience),
                 INLAY_OFFSET(ChainTable, last_task),   INLAY_OFFSET(ChainTable, ready_tasks),
                 INLAY_OFFSET(ChainTable, waves),       INLAY_OFFSET(ChainEntry, prefetch),
                 INLAY_OFFSET(ChainTable, unit_count)});
#undef INLAY_OFFSET
  std::string code;
  std::string_view rest = embedded_source(file);
  for (bool is_name = false; !rest.empty(); is_name = !is_name) {
    const std::string_view piece = rest.substr(0, rest.find('`'));
    code += is_name ? std::string_view(blanks[piece]) : piece;
    rest.remove_prefix(std::min(piece.size() + 1, rest.size()));
  }
  return code;
}

std::string await(bool prefetches) {
  return filled("chain_await.ptx", {{"prepare", prefetches ? filled("chain_prefetch.ptx") : ""},
                                    {"again", prefetches ? "await_prefetch" : "await_look"}});
}

// Parameters and local arrays become registers of the same names that hold their addresses, so that the
// instructions which use them stay as they are.

/// Sharing takes one more register, which a kernel that prefetches has.
ArgumentPacking packing_of(const PtxKernel& kernel) {
  constexpr std::size_t least_shared_bytes = 128;
  ArgumentPacking packing;
  if (std::ranges::none_of(kernel.lines, [](std::string_view line) { return has(line, prefetch_mark); }))
    return packing;
  const auto others = std::ranges::find(kernel.parameters, false, &PtxKernel::Variable::is_pointer);
  // Leaving out pairs keeps the rest aligned.
  packing.buffers = static_cast<std::size_t>(others - kernel.parameters.begin()) / 2 * 2;
  std::size_t used = 0;
  for (const PtxKernel::Variable& parameter : kernel.parameters) {
    const std::size_t place = argument_place(used, parameter.bytes);
    used = place + parameter.bytes;
    if (parameter.bytes >= least_shared_bytes && place % alignof(ChainEntry) == 0)
      packing.shared_from = std::min(packing.shared_from, place);
    if (parameter.is_pointer) packing.shared_from = SIZE_MAX;
  }
  return packing;
}

Result<std::string> locate_parameters(const PtxKernel& kernel, ArgumentPacking packing) {
  const std::size_t packed_bytes = packing.buffers * sizeof(cl_mem);
  std::string code;
  std::size_t used = 0;
  for (const auto& [name, bytes, alignment, is_pointer] : kernel.parameters) {
    const std::size_t place = argument_place(used, bytes);
    if (alignment > alignof(ChainEntry))
      return fail(ErrorCode::unsupported, "it aligns an argument too strictly");
    used = place + bytes;
    code += text(".reg .b64 ", name, ";\n");
    if (place < packed_bytes) {
      code += text("ld.param.u8 %chain_a, [%chain_entry+", sizeof(ChainEntry) + place / sizeof(cl_mem),
                   "];\nmad.wide.u32 ", name, ", %chain_a, ", sizeof(cl_mem), ", %chain_address;\n");
    } else if (place >= packing.shared_from) {
      code += text("ld.param.u32 %chain_a, [%chain_entry+", offsetof(ChainEntry, shared), "];\nmov.b64 ",
                   name, ", chain_table;\nmad.wide.u32 ", name, ", %chain_a, 1, ", name, ";\nadd.u64 ", name,
                   ", ", name, ", ", place - packing.shared_from, ";\n");
    } else {
      code += text("add.u64 ", name, ", %chain_entry, ", packing.rest_place() + place - packed_bytes, ";\n");
      if (is_pointer)
        code +=
            text("ld.param.u64 ", name, ", [", name, "];\nadd.u64 ", name, ", ", name, ", %chain_address;\n");
    }
  }
  return code;
}

/// Every array is aligned as the strictest is, and so is the next group's first.
std::size_t padded_bytes(const PtxKernel& kernel, const PtxKernel::Variable& array) {
  const std::size_t unit =
      std::ranges::max(kernel.local_arrays, {}, &PtxKernel::Variable::alignment).alignment;
  return (array.bytes + unit - 1) / unit * unit;
}

std::string locate_local_arrays(const PtxKernel& kernel, std::size_t group_bytes) {
  std::string code;
  std::size_t place = 0;
  for (const PtxKernel::Variable& array : kernel.local_arrays) {
    code += text(".reg .b64 ", array.name, ";\nmov.u64 ", array.name, ", chain_local+", place,
                 ";\nmad.wide.u32 ", array.name, ", %chain_seat, ", group_bytes, ", ", array.name, ";\n");
    place += padded_bytes(kernel, array);
  }
  return code;
}

/// What a word of a kernel becomes. OpenCL's compiler reads the offsets of groups and of items from the first
/// six %envreg, and the number of groups from the next three.
Result<std::string> translate(const PtxKernel& kernel, std::string_view word) {
  constexpr std::pair<std::string_view, std::string_view> renamed[] = {
      {"%tid.x", "%chain_item"},   {"%ntid.x", "%chain_size"},  {"%ctaid.x", "%chain_x"},
      {"%ctaid.y", "%chain_y"},    {"%ctaid.z", "%chain_z"},    {"%envreg0", "0"},
      {"%envreg1", "0"},           {"%envreg2", "0"},           {"%envreg3", "0"},
      {"%envreg4", "0"},           {"%envreg5", "0"},           {"%envreg6", "%chain_across"},
      {"%envreg7", "%chain_down"}, {"%envreg8", "%chain_deep"}, {"ret", "bra chain_done"}};
  for (const auto& [from, to] : renamed) {
    if (word == from) return std::string(to);
  }
  // The cache for constant data would keep what an earlier entry has since overwritten.
  constexpr std::string_view constant_load = "ld.global.nc";
  if (word.starts_with(constant_load)) return text("ld.global", word.substr(constant_load.size()));
  constexpr std::string_view immovable[] = {"bar.",    "barrier", "call",      "exit",
                                            "%envreg", "%nctaid", "cvta.param"};
  const auto begins = [&](std::string_view start) { return word.starts_with(start); };
  if ((std::ranges::any_of(immovable, begins) && word != "bar.warp.sync") ||
      kernel.outer_names.contains(word))
    return fail(ErrorCode::unsupported, "it uses ", word);
  return std::string(word);
}

/// For a declaration such as `.reg .f32 %f<9>;`. A register that some path reads unwritten would otherwise
/// stay occupied through all other kernels, which then spill. The assembler drops the rest of these moves.
std::string zero_registers(const std::vector<std::string_view>& words) {
  std::string code;
  if (words.size() != 4 || words[0] != ".reg") return code;
  const std::string_view zero = words[1] == ".f32" || words[1] == ".f64" ? "0.0" : "0";
  for (std::size_t index = 0; index < ptx_number(words[3]); ++index)
    code += text("mov", words[1], " ", words[2], index, ", ", zero, ";\n");
  return code;
}

Result<std::string> translate_lines(const PtxKernel& kernel) {
  std::string code;
  bool places_its_wait = false;
  for (const std::string_view line : kernel.lines) {
    const std::vector<std::string_view> words = ptx_words(line);
    if (has(line, await_mark)) {
      places_its_wait = true;
      code += await(has(line, prefetch_mark));
    } else if (has(line, follower_mark)) {
      code += text("ld.param.u32 %chain_a, [%chain_entry+", offsetof(ChainEntry, first_task),
                   "];\nsetp.ne.u32 %chain_test, %chain_a, 0;\n@%chain_test ",
                   line.substr(line.find(follower_mark) + follower_mark.size()), "\n");
    } else if (words.size() == 2 && words[0] == "bar.sync" && words[1] == "0") {
      code += group_barrier;
    } else {
      const char* copied = line.data();
      for (const std::string_view word : words) {
        INLAY_ASSIGN(const std::string translated, translate(kernel, word));
        code.append(copied, word.data()).append(translated);
        copied = word.data() + word.size();
      }
      code.append(copied, line.data() + line.size()).append("\n").append(zero_registers(words));
    }
  }
  return places_its_wait ? code : await(false) + code;
}

}  // namespace

Result<Splicer::Added> Splicer::add(std::string_view ptx, std::string_view name) {
  INLAY_ASSIGN(const PtxKernel kernel, PtxKernel::find(ptx, name));
  std::size_t bytes = 0;
  for (const PtxKernel::Variable& array : kernel.local_arrays) bytes += padded_bytes(kernel, array);
  if (bytes > task_local_bytes) return fail(ErrorCode::unsupported, "it needs too much local memory");
  const ArgumentPacking packing = packing_of(kernel);
  INLAY_ASSIGN(const std::string parameters, locate_parameters(kernel, packing));
  INLAY_ASSIGN(const std::string lines, translate_lines(kernel));

  const bool shares_task = bytes <= most_sharing_bytes;
  const std::string label = text("chain_kernel_", count_++);
  labels_ += text(labels_.empty() ? "" : ", ", label);
  const std::string size = kernel.group_size > 0 ? text("mov.u32 %chain_size, ", kernel.group_size, ";")
                                                 : text("ld.param.u32 %chain_size, [%chain_entry+",
                                                        offsetof(ChainEntry, group_size), "];");
  blocks_ += filled("chain_block.ptx", {{"label", label},
                                        {"size", size},
                                        {"seat", shares_task ? "%chain_seat" : "0"},
                                        {"body", parameters + locate_local_arrays(kernel, bytes) + lines}});
  local_bytes_ = std::max(local_bytes_, shares_task ? 2 * bytes : bytes);
  version_ = kernel.version;
  return Added{bytes, packing};
}

std::string Splicer::finish(int compute_units) const {
  std::string handles;
  for (std::size_t handle = 0; handle < chain_handles; ++handle)
    handles += text(".param .u64 .ptr .global .align 1 chain_handle_", handle, ",\n");
  return filled("chain.ptx", {{"version", version_},
                              {"handles", handles},
                              {"table_bytes", text(sizeof(ChainTable))},
                              {"task_size", text(task_size)},
                              {"task_warps", text(task_size / warp_size)},
                              // In warps of their own, away from the first, which does the waiting.
                              {"clerk", text(task_size - 2 * warp_size)},
                              {"publisher", text(task_size - warp_size)},
                              {"units", text(compute_units)},
                              {"crew", text(resident_waves * compute_units)},
                              {"resident_waves", text(resident_waves)},
                              {"local_bytes", text(local_bytes_)},
                              {"per_unit", text(UINT32_MAX / compute_units + 1)},

                              {"await", await(true)},
                              {"labels", labels_},
                              {"blocks", blocks_}});
}

}  // namespace inlay::detail::opencl
