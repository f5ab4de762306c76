#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/tensor/data_type.hpp>

#include "src/backends/opencl/driver/source.hpp"

namespace inlay::detail::opencl {

/// How a GEMM's right operand is stored and multiplied. It is settled before any shape is known.
enum class Form : std::uint8_t {
  f32,
  f16,  ///< Stored as half, multiplied as fp32.
  tensor_tf32,
  tensor_f16,
  tensor_i8,
  i8,
};

constexpr bool is_tensor(Form form) { return form >= Form::tensor_tf32 && form <= Form::tensor_i8; }
constexpr bool is_integer(Form form) { return form >= Form::tensor_i8; }
/// Whether the portable core can take it.
constexpr bool is_portable(Form form) { return form <= Form::f16; }
constexpr DataType packed_type(Form form) {
  if (is_integer(form)) return DataType::i8;
  return form == Form::f16 || form == Form::tensor_f16 ? DataType::f16 : DataType::f32;
}
/// The elements in 16 bytes of local memory.
constexpr int chunk_of(Form form) { return is_integer(form) ? 16 : form == Form::tensor_f16 ? 8 : 4; }

struct Tile;

/// The inner loop of gemm.cl, which does the multiplying. One that is not portable is a vendor's: it copies
/// to local memory asynchronously, has quick activations for half results, and joins its splits itself.
struct Core {
  std::string_view name;        ///< It begins the names of its tiles, which tuning files store.
  std::string_view first_file;  ///< What its programs need before all else, if anything.
  void (*add_files)(Source& source, const Tile& tile);
  bool uses_tensor_cores = false;
  int split_nanoseconds = 0;  ///< What splitting the depth costs at the least.
  bool is_portable = false;
  bool is_direct = false;  ///< It uses no local memory.
  bool multiplies_halves = false;
  bool reads_image = false;  ///< It takes `b` as an image.
  bool multiplies_bytes = false;
  bool splits_depth = true;
  /// If there are any, these work-items do all the fetching, and a work-group takes one tile after another.
  int gatherers = 0;
  bool is_tried_late = false;  ///< A load can do without it, or answer before its trial.
};

extern const Core portable_core;

/// A work-group's times in nanoseconds. On a device that they were not fitted to, only their ratios count.
struct TileCost {
  int start = 0;
  int lone_round = 0;    ///< With its compute unit to itself.
  int shared_round = 0;  ///< Its share of a busy unit.
  int finish = 0;
};

/// The shape of a work-group's part of a GEMM.
struct Tile {
  const Core* core = &portable_core;
  int rows = 0, columns = 0, depth = 0;
  int item_rows = 0, item_columns = 0;
  int stages = 2;
  TileCost cost;
  bool general = false;  ///< One of the few that between them serve any size.
  /// Costs compare only within a family of tiles, and the family with the lowest number is taken.
  int family = 0;

  bool is_portable() const { return core->is_portable; }
  int group_size() const { return rows / item_rows * (columns / item_columns) + core->gatherers; }
  std::int64_t stage_bytes() const;
  std::string name() const;
};

/// One core's tiles for one form.
struct CoreTiles {
  Form form;
  const Core* core;
  std::span<const Tile> tiles;
};

/// The portable core's tiles, for a device that has no costs of its own.
std::vector<Tile> default_portable_tiles();

}  // namespace inlay::detail::opencl
