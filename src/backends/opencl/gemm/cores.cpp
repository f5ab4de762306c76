#include "src/backends/opencl/gemm/cores.hpp"

#include <algorithm>
#include <cmath>

#include "src/backends/opencl/gemm/integer_weights.hpp"
#include "src/backends/opencl/gemm/launches.hpp"
#include "src/backends/opencl/gemm/packing.hpp"
#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {
namespace {

// Several tiles each way, none of them whole, and more rounds than any pipeline has stages.
constexpr std::int64_t rows = 150;
constexpr std::int64_t columns = 200;
constexpr std::int64_t depth = 1208;

Result<Choice> sample_choice(const DeviceProfile& device, Form form, const Core& core) {
  std::vector<Tile> tiles = tiles_for(device, form, core);
  std::erase_if(tiles, [&](const Tile& tile) { return tile.core != &core; });
  // Where there is a general one, the model may need its program anyway.
  std::ranges::stable_partition(tiles, &Tile::general);
  if (tiles.empty()) return fail(ErrorCode::unsupported, "no tile fits the device");
  return Choice{.tile = tiles.front(), .splits = core.splits_depth ? 2 : 1};
}

// Every form holds these numbers exactly.
Result<bool> multiplies_floats(const std::shared_ptr<Context>& context, Form form, const Core& core) {
  const std::vector<float> a = made_up_numbers(rows * depth, 1);
  const std::vector<float> b = made_up_numbers(columns * depth, 2, 0.125F);
  const std::vector<float> bias = made_up_numbers(columns, 3);
  const std::vector<float> residual = made_up_numbers(rows * columns, 4);
  std::vector<float> want = residual;
  for (std::int64_t row = 0; row < rows; ++row) {
    float* const sums = &want[row * columns];
    for (std::int64_t column = 0; column < columns; ++column) sums[column] += bias[column];
    for (std::int64_t k = 0; k < depth; ++k) {
      const float left = a[row * depth + k];
      for (std::int64_t column = 0; column < columns; ++column)
        sums[column] += left * b[k * columns + column];
    }
  }

  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  INLAY_ASSIGN(const Packing packing, dense_packing(form, 1, depth, columns, false));
  LaunchStep step(trial->stream());
  const DataType type = packed_type(form);
  Gemm gemm{.problem = dense_problem(rows, packing),
            .form = form,
            .b = {step.scratch(packing.count * size_of(type)), type, packing.count},
            .a_in_chunks = true,
            .aligned_output = true};
  INLAY_ASSIGN(gemm.a, trial->upload(a, type));
  INLAY_ASSIGN(gemm.bias, trial->upload(bias, DataType::f32));
  INLAY_ASSIGN(gemm.residual, trial->upload(residual, type));
  INLAY_ASSIGN(gemm.y, trial->upload(std::vector<float>(want.size(), NAN), type));
  INLAY_ASSIGN(const Operand weights, trial->upload(b, DataType::f32));
  INLAY_ASSIGN(const Choice choice, sample_choice(context->device(), form, core));
  INLAY_TRY(add_packing(step, form, packing, weights, gemm.b.slot));
  INLAY_TRY(add_gemm(step, gemm, choice));
  INLAY_TRY(trial->run(step));
  return trial->agree(gemm.y, want, type == DataType::f16 ? 5e-3F : 1e-4F);
}

// Unsigned operands, with zero points as far as the core takes them.
Result<bool> multiplies_bytes(const std::shared_ptr<Context>& context, Form form, const Core& core) {
  constexpr int a_zero_point = 77;
  std::vector<float> a = made_up_numbers(rows * depth, 1, 128);
  for (float& number : a) number += 128;
  std::vector<std::uint8_t> b;
  for (const float number : made_up_numbers(columns * depth, 2, 128))
    b.push_back(static_cast<std::uint8_t>(number + 128));
  IntegerWeights weights{b.data(), false, core.gatherers > 0 ? 128 : 150,
                         op::FilterView::of({columns, 1, depth}, op::FilterLayout::ohwi)};
  INLAY_ASSIGN(weights.packing, dense_packing(form, 1, depth, columns, true));
  std::vector<std::int8_t> packed(weights.packing.count);
  std::vector<std::int32_t> terms(weights.term_words());
  weights.pack(form, packed.data());
  weights.write_terms(a_zero_point, {}, {}, terms.data());
  const auto want = [&](std::int64_t row, std::int64_t column) {
    int sum = 0;
    for (std::int64_t k = 0; k < depth; ++k)
      sum += (static_cast<int>(a[row * depth + k]) - a_zero_point) *
             (b[column * depth + k] - weights.zero_point);
    return sum;
  };

  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  INLAY_ASSIGN(const Memory packed_memory, context->upload(packed));
  INLAY_ASSIGN(const Memory term_memory, context->upload(terms));
  Gemm gemm{.problem = dense_problem(rows, weights.packing),
            .form = form,
            .b = {Slot::fixed(packed_memory.buffer), DataType::i8, weights.packing.count},
            .integers = IntegerStage{.argument = {.a_zero_point = a_zero_point,
                                                  .b_zero_point = weights.signed_zero_point()},
                                     .terms = Slot::fixed(term_memory.buffer)},
            .a_in_chunks = true,
            .aligned_output = true};
  INLAY_ASSIGN(gemm.a, trial->upload(a, DataType::u8));
  INLAY_ASSIGN(gemm.y, trial->upload(std::vector<float>(rows * columns), DataType::i32));
  INLAY_ASSIGN(const Choice choice, sample_choice(context->device(), form, core));
  LaunchStep step(trial->stream());
  INLAY_TRY(add_gemm(step, gemm, choice));
  INLAY_TRY(trial->run(step));
  std::vector<std::int32_t> got(rows * columns);
  const Status read =
      trial->stream().queue().read(gemm.y.slot.locate({}), std::as_writable_bytes(std::span(got)));
  INLAY_TRY(trial->stream().queue().finish());
  INLAY_TRY(read);
  for (std::int64_t at = 0; at < rows * columns; ++at) {
    if (got[at] != want(at / columns, at % columns)) return false;
  }
  return true;
}

bool works(const std::shared_ptr<Context>& context, Form form, const Core& core) {
  return context->passes(text("GEMM core ", core.name, " in form ", static_cast<int>(form)), [&] {
    const Result<bool> agrees =
        (is_integer(form) ? multiplies_bytes : multiplies_floats)(context, form, core);
    return agrees && *agrees;
  });
}

}  // namespace

const Core& best_core(const Setup& setup, Form form) {
  const Core* best = &portable_core;
  if (setup.gemm == GemmChoice::portable) return *best;
  for (const CoreTiles& offered : setup.context->device().vendor_cores) {
    if (offered.form != form) continue;
    if (!offered.core->is_tried_late && !works(setup.context, form, *offered.core)) break;
    best = offered.core;
  }
  return *best;
}

Status try_late_core(const std::shared_ptr<Context>& context, Form form, const Core& core) {
  if (!core.is_tried_late || works(context, form, core)) return {};
  return fail(ErrorCode::device, "the GEMM core ", core.name, " failed its trial");
}

Form choose_form(const Setup& setup, bool allow_half) {
  const auto has_core = [&](Form form) { return &best_core(setup, form) != &portable_core; };
  if (allow_half) return has_core(Form::tensor_f16) ? Form::tensor_f16 : Form::f16;
  return setup.fast_math && has_core(Form::tensor_tf32) ? Form::tensor_tf32 : Form::f32;
}

bool takes_signed_bytes(const DeviceProfile& device, Form form, DataType a) {
  return is_tensor(form) ? a == DataType::i8 : device.byte_dot.takes_signed;
}

Source& add_byte_dot(Source& source, const DeviceProfile& device, bool is_signed, DataType a) {
  if (!device.byte_dot.option.empty()) source.option(device.byte_dot.option);
  return source.file("dot_bytes.cl")
      .define(device.byte_dot.form, 1)
      .define("SIGNED_A", is_signed)
      .define("FLIP", is_signed == (a == DataType::i8) ? "0" : "0x80808080u");
}

int zero_point_shift(bool is_signed, DataType a) {
  return (a == DataType::i8 ? 128 : 0) - (is_signed ? 128 : 0);
}

std::optional<Form> choose_integer_form(const Setup& setup) {
  for (const Form form : {Form::tensor_i8, Form::i8}) {
    if (&best_core(setup, form) != &portable_core) return form;
  }
  return std::nullopt;
}

}  // namespace inlay::detail::opencl
