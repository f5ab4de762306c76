#include "src/backends/opencl/gemm/packing.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include <inlay/detail/infer/evaluate.hpp>

#include "src/backends/opencl/exec/memory.hpp"
#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::int64_t column_unit = 32;
// The last tile of a row may read this far past the last matrix.
constexpr std::int64_t slack = 256 * 128;

// Every tile's depth divides this.
std::int64_t round_of(Form form) { return 8 * chunk_of(form); }

struct Uploaded {
  Memory memory;
  Operand operand;
};

Result<Uploaded> upload_constant(Lowering& lowering, const Value& weights) {
  const bool as_stored = weights.type == DataType::f32 || weights.type == DataType::f16;
  const DataType type = as_stored ? weights.type : DataType::f32;
  const std::int64_t count = weights.shape.count();
  const auto bytes = static_cast<std::int64_t>(count * size_of(type));
  Status filled;
  INLAY_ASSIGN(Memory memory,
               lowering.pack<std::byte>({text("plain ", type), {weights}}, bytes, [&](std::byte* to) {
                 if (as_stored) {
                   std::memcpy(to, weights.data.get(), bytes);
                   return;
                 }
                 const Result<AnyTensor> reals = to_float(weights);
                 filled = reals.status();
                 if (reals) std::memcpy(to, reals->data(), bytes);
               }));
  INLAY_TRY(filled);
  return Uploaded{memory, {Slot::fixed(memory.buffer), type, count}};
}

Result<Memory> pack_on_device(Lowering& lowering, ValueId weights, Form form, const Packing& packing,
                              const WeightTransform& transform) {
  INLAY_ASSIGN(const Uploaded plain, upload_constant(lowering, lowering.graph()[weights]));
  if (plain.memory.bytes != 0 && plain.memory.buffer.handle == nullptr)
    return Memory{};  // The model is only measured.
  INLAY_ASSIGN(Memory packed, lowering.setup().memory->allocate_lasting(
                                  std::max<std::size_t>(packing.count * size_of(packed_type(form)), 1)));
  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(lowering.setup().context));
  LaunchStep step(trial->stream());
  INLAY_ASSIGN(const Operand from,
               transform.apply ? transform.apply(step, plain.operand) : Result<Operand>(plain.operand));
  INLAY_TRY(add_packing(step, form, packing, from, Slot::fixed(packed.buffer)));
  INLAY_TRY(trial->run(step));
  return packed;
}

}  // namespace

// A Packing is 32-bit numbers without gaps, up to `count`, so a new field joins the name by itself.
std::string layout_of(Form form, const Packing& packing) {
  static_assert(offsetof(Packing, count) % sizeof(cl_int) == 0);
  std::array<cl_int, offsetof(Packing, count) / sizeof(cl_int) + 1> numbers{};
  std::memcpy(numbers.data(), &packing, sizeof numbers);
  std::string layout = text("product form ", static_cast<int>(form), ':');
  for (const cl_int number : numbers) layout += text(' ', number);
  return layout;
}

Status Packing::set_sizes(Form form, std::int64_t matrices, std::int64_t matrix_depth,
                          std::int64_t matrix_columns) {
  const Shape packed{matrices,
                     divide_up(std::max<std::int64_t>(matrix_depth, 1), round_of(form)) * round_of(form),
                     divide_up(matrix_columns, column_unit) * column_unit};
  if (byte_size(DataType::u8, packed).value_or(SIZE_MAX) > INT32_MAX - 2 * slack) {
    return fail(ErrorCode::limit_exceeded, "an operand that packs to ", packed,
                " is beyond the 32-bit indices of the OpenCL kernels");
  }
  batches = narrow(matrices);
  depth = narrow(matrix_depth);
  columns = narrow(matrix_columns);
  packed_depth = packed[1];
  packed_columns = packed[2];
  count = narrow(packed.count() + slack);
  return {};
}

Result<Packing> dense_packing(Form form, std::int64_t matrices, std::int64_t depth, std::int64_t columns,
                              bool transposed) {
  Packing packing{.channels = depth, .group_channels = depth, .group_columns = columns};
  INLAY_TRY(packing.set_sizes(form, matrices, depth, columns));
  packing.batch_strides = pair(0, depth * columns);
  packing.column_stride = narrow(transposed ? depth : 1);
  packing.channel_stride = narrow(transposed ? 1 : columns);
  return packing;
}

Problem dense_problem(std::int64_t rows, const Packing& packing) {
  return {.channels = packing.depth,
          .rows = narrow(rows),
          .columns = packing.columns,
          .depth = packing.depth,
          .a_row_stride = packing.depth,
          .packed_columns = narrow(packing.packed_columns),
          .y_row_stride = packing.columns};
}

Status add_packing(LaunchStep& step, Form form, const Packing& packing, const Operand& from, Slot to) {
  const Source source = Source("gemm_pack.cl")
                            .define("FROM_T", type_name(from.type))
                            .define("B_T", type_name(packed_type(form)))
                            .define("ROUND", is_tensor(form) ? round_of(form) : 0);
  INLAY_ASSIGN(const Program program, step.context().program(source));
  step.add(program, "pack").args(from.slot, to, packing).over(packing.count);
  return {};
}

Result<Memory> pack_constant(Lowering& lowering, ValueId weights, Form form, const Packing& packing,
                             const WeightTransform& transform) {
  return lowering.region().share({layout_of(form, packing) + transform.name, {lowering.graph()[weights]}},
                                 [&] { return pack_on_device(lowering, weights, form, packing, transform); });
}

}  // namespace inlay::detail::opencl
