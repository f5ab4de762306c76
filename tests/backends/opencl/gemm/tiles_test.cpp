#include "src/backends/opencl/gemm/tiles.hpp"

#include "src/backends/opencl/devices.hpp"
#include "src/backends/opencl/gemm/cores.hpp"
#include "src/backends/opencl/gemm/launches.hpp"
#include "src/backends/opencl/gemm/packing.hpp"
#include "src/backends/opencl/gemm/trial.hpp"
#include "tests/support/catch.hpp"

using namespace inlay;
using namespace inlay::detail::opencl;

namespace {

std::shared_ptr<Context> any_device() {
  const Api api = load_api().value();
  DeviceProfile device = choose_device(list_devices(api), "any").value();
  device.is_gpu = true;  // Only a GPU is offered every tile.
  return Context::create(api, device).value();
}

// A 3x3 convolution of 13x11 images, with a bias and a residual. `rows` counts its output pixels.
Gemm make_convolution(Trial& trial, Form form, std::int64_t channels, int rows = 2 * 13 * 11,
                      int columns = 264) {
  const int taps = channels > 8 ? 3 : 1;
  const Packing packing = dense_packing(form, 1, channels * taps * taps, columns, false).value();
  const DataType type = packed_type(form);
  return {.problem = {.positions_x = 11,
                      .positions_y = 13,
                      .channels = channels,
                      .taps_x = taps,
                      .input_size = pair(11, 13),
                      .pixel_strides = pair(channels, 11 * channels),
                      .step = pair(1, 1),
                      .dilation = pair(1, 1),
                      .padding = pair(1, 1),
                      .rows = rows,
                      .columns = columns,
                      .depth = packing.depth,
                      .a_row_stride = narrow(13 * 11 * channels),
                      .packed_columns = narrow(packing.packed_columns),
                      .y_row_stride = columns},
          .form = form,
          .a = trial.random(divide_up(rows, 13 * 11) * 13 * 11 * channels, type).value(),
          .b = trial.random(packing.count, type, 0.05F).value(),
          .bias = trial.random(columns, DataType::f32).value(),
          .residual = trial.random(std::int64_t{rows} * columns, type).value(),
          .windowed = true,
          .a_in_chunks = true,
          .aligned_output = true};
}

Operand result_of(Trial& trial, Gemm gemm, const Choice& choice) {
  gemm.y = trial.random(gemm.residual.count, gemm.residual.type).value();
  LaunchStep step(trial.stream());
  REQUIRE(add_gemm(step, gemm, choice).ok());
  trial.run(step).value();
  return gemm.y;
}

}  // namespace

TEST_CASE("every tile and split gives the same answer, and a split the same bits each time", "[no-rusticl]") {
  const auto context = any_device();
  const auto trial = Trial::create(context).value();
  for (const Form form : {Form::f32, Form::tensor_tf32, Form::tensor_f16}) {
    const Core& core = best_core({context}, form);
    const Core* claimed = &portable_core;
    for (const CoreTiles& offered : context->device().vendor_cores) {
      if (offered.form == form) claimed = offered.core;
    }
    CHECK(&core == claimed);
    const std::vector<Tile> tiles = tiles_for(context->device(), form, core);
    const float tolerance = form == Form::tensor_f16 ? 2e-3F : 2e-5F;
    for (const Tile& tile : tiles) {
      INFO(tile.name());
      const Gemm gemm = make_convolution(*trial, form, tile.stages == 1 ? 8 : 72);
      // The other families have test_posing.py.
      if (tile.family > 0) continue;
      CHECK(try_late_core(context, form, *tile.core).ok());
      const Operand want = result_of(*trial, gemm, {tiles.back()});
      CHECK(trial->agree(result_of(*trial, gemm, {tile}), want, tolerance).value());
      if (tile.stages == 1 || !tile.core->splits_depth) continue;
      const Operand split = result_of(*trial, gemm, {tile, 3});
      CHECK(trial->agree(split, want, tolerance).value());
      CHECK(trial->agree(result_of(*trial, gemm, {tile, 3}), split, 0).value());
    }
  }
}

TEST_CASE("a stand-in gives the bits of the tile that it stands for") {
  const auto context = any_device();
  if (context->device().vendor_cores.empty()) SKIP("the device has only portable tiles");
  const auto trial = Trial::create(context).value();
  for (const Form form : {Form::f32, Form::tensor_tf32, Form::tensor_f16}) {
    for (const Tile& tile : tiles_for(context->device(), form, best_core({context}, form))) {
      Gemm gemm = make_convolution(*trial, form, tile.stages == 1 ? 8 : 72);
      // Halves would hide most differences.
      gemm.residual = trial->random(gemm.residual.count, DataType::f32).value();
      for (const int splits : {1, 3}) {
        CAPTURE(tile.name(), splits);
        const std::optional<Tile> stand_in = stand_in_for(context->device(), gemm, {tile, splits});
        CHECK((stand_in || tile.general || tile.is_portable()));
        if (!stand_in || (splits > 1 && (tile.stages == 1 || !tile.core->splits_depth))) continue;
        const Operand first = result_of(*trial, gemm, {.tile = tile, .splits = splits, .stand_in = stand_in});
        CHECK(trial->agree(first, result_of(*trial, gemm, {tile, splits}), 0).value());
      }
    }
  }
}

TEST_CASE("every tile of a tensor core gates one product by another") {
  const auto context = any_device();
  const Form form = Form::tensor_f16;
  const std::vector<Tile> tiles = tiles_for(context->device(), form, best_core({context}, form));
  if (tiles.empty()) SKIP("the device has no tensor cores");
  constexpr int rows = 150, columns = 248, depth = 200;
  const auto trial = Trial::create(context).value();
  const Packing packing = dense_packing(form, 1, depth, columns, false).value();
  const auto some = [&](std::int64_t count, DataType type) {
    return trial->random(count, type, 0.3F).value();
  };
  Gemm gate{.problem = dense_problem(rows, packing),
            .form = form,
            .a = some(rows * depth, DataType::f16),
            .b = some(packing.count, DataType::f16),
            .bias = some(columns, DataType::f32),
            .a_in_chunks = true,
            .aligned_output = true};
  const auto result = [&](Gemm gemm, const Choice& choice) {
    gemm.y = some(rows * columns, DataType::f32);
    LaunchStep step(trial->stream());
    REQUIRE(add_gemm(step, gemm, choice).ok());
    trial->run(step).value();
    return gemm.y;
  };
  Gemm up = gate;
  up.b = some(packing.count, DataType::f16);
  up.bias = some(columns, DataType::f32);
  std::vector<float> want(rows * columns, 1);
  for (const Gemm& gemm : {gate, up}) {
    std::vector<float> factors(want.size());
    const Buffer y = result(gemm, {tiles.back()}).slot.locate({});
    REQUIRE(trial->stream().queue().read(y, std::as_writable_bytes(std::span(factors))).ok());
    REQUIRE(trial->stream().queue().finish().ok());
    std::ranges::transform(want, factors, want.begin(), std::multiplies());
  }
  gate.gated = true;
  gate.siblings = {
      {.b = up.b, .bias = up.bias, .columns = columns, .packed_columns = gate.problem.packed_columns}};
  for (const Tile& tile : tiles) {
    if (tile.stages == 1 || !serves(context->device(), tile, gate)) continue;
    INFO(tile.name());
    CHECK(trial->agree(result(gate, {tile, tile.core->splits_depth ? 2 : 1}), want, 1e-5F).value());
  }
}

TEST_CASE("every portable tile, whole and split, on a few pixels", "[.oclgrind]") {
  const auto trial = Trial::create(any_device()).value();
  const std::vector<Tile> tiles = tiles_for(trial->stream().context().device(), Form::f32, portable_core);
  const Gemm gemm = make_convolution(*trial, Form::f32, 12, 13, 12);
  const Operand want = result_of(*trial, gemm, {tiles.back()});
  for (const Tile& tile : tiles) {
    INFO(tile.name());
    for (const int splits : {1, 2})
      CHECK(trial->agree(result_of(*trial, gemm, {tile, splits}), want, 2e-5F).value());
  }
}

TEST_CASE("a trial notices a wrong result") {
  const auto trial = Trial::create(any_device()).value();
  const DataType type = GENERATE(DataType::f32, DataType::f16);
  const Operand numbers = trial->random(300, type).value();
  CHECK(trial->agree(numbers, numbers, 0).value());
  CHECK_FALSE(trial->agree(trial->random(300, type).value(), numbers, 0.1F).value());
}

TEST_CASE("tiles keep within a device's limits", "[no-rusticl]") {
  const std::size_t items = GENERATE(4, 64, 256);
  const std::uint64_t bytes = GENERATE(2048, 16384, 32768);
  const DeviceProfile device{.is_gpu = true,
                             .max_group_size = items,
                             .max_group_extent = {items, items, items},
                             .local_memory_bytes = bytes};
  const std::vector<Tile> tiles = tiles_for(device, Form::f32, portable_core);
  REQUIRE_FALSE(tiles.empty());
  for (const Tile& tile : tiles) {
    CHECK(tile.is_portable());
    CHECK(static_cast<std::size_t>(tile.group_size()) <= items);
    CHECK(static_cast<std::uint64_t>(tile.stages * tile.stage_bytes()) <= bytes);
  }
  if (items > 4 || bytes > 2048) return;
  const auto trial = Trial::create(any_device()).value();
  const Gemm gemm = make_convolution(*trial, Form::f32, 8);
  const Tile usual = tiles_for(trial->stream().context().device(), Form::f32, portable_core).back();
  CHECK(trial->agree(result_of(*trial, gemm, {tiles.front()}), result_of(*trial, gemm, {usual}), 2e-5F)
            .value());
}
