#include "src/backends/opencl/decoder/matvec.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "src/backends/opencl/decoder/sample_matrix.hpp"
#include "src/backends/opencl/gemm/tiles.hpp"
#include "src/backends/opencl/gemm/trial.hpp"
#include "src/backends/opencl/variants/subgroups.hpp"

namespace inlay::detail::opencl {
namespace {

/// The kernel's argument; matvec.cl explains it.
struct MatvecProblem {
  MatrixSizes sizes;
  Count vectors;
  std::array<cl_int4, 3> parts{};
  cl_int team_size_log2 = 0, has_residual = 0;
  float alpha = 0, beta = 0, epsilon = 0;
  std::array<cl_int, 3> unused{};
};

constexpr std::int64_t smallest_tile = 128;

// Two sizes, since each is a program, and the smaller leaves room for more work-groups.
std::int64_t tile_size(const DeviceProfile& device, std::int64_t depth, std::int64_t group_size) {
  const std::int64_t room = usable_local_bytes(device, false) / 4 - 3 * group_size - 64;
  const auto largest =
      static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(room, smallest_tile)));
  return std::min<std::int64_t>(largest, depth <= 2048 && device.is_gpu ? 2048 : 8192);
}

// What fits the registers, beside the scales of codes.
std::int64_t chunks_ahead(const DeviceProfile& device, const MatrixFormat& format) {
  if (!device.is_measured) return device.is_gpu && format.block == 0 ? 4 : 1;
  if (format.block == 0) return 8;
  return format.bits > 2 && format.block % format.chunk() == 0 ? 4 : 2;
}

Result<MatvecCore> build_matvec(Context& context, const Matvec& matvec) {
  return MatvecCore::build(context, matvec_source(matvec), "matvec.cl", {"matvec"},
                           matvec.parts[0].matrix->format, matvec.x.type,
                           matvec.gains ? std::optional(matvec.gains->type) : std::nullopt);
}

void add_launch(LaunchStep& step, const MatvecCore& core, const Matvec& matvec) {
  const MatrixFormat& format = matvec.parts[0].matrix->format;
  const auto pairs_of = [&](std::size_t part) {
    const std::int64_t rows = matvec.parts[part].matrix->rows;
    return matvec.gated ? (part == 0 ? rows : 0) : divide_up(rows, 2);
  };
  std::int64_t pairs = 0;
  for (std::size_t i = 0; i < matvec.parts.size(); ++i) pairs += pairs_of(i);
  MatvecProblem problem{.sizes = format.sizes(),
                        .vectors = matvec.vectors,
                        .team_size_log2 = core.team_size_log2(step.device(), format, pairs * matvec.vectors),
                        .has_residual = matvec.residual.count > 0 ? 1 : 0,
                        .alpha = matvec.activation.alpha,
                        .beta = matvec.activation.beta,
                        .epsilon = matvec.epsilon};
  problem.parts.fill({{INT32_MAX}});
  std::int64_t groups = 0;
  for (std::size_t i = 0; i < matvec.parts.size(); ++i) {
    const Matvec::Part& part = matvec.parts[i];
    problem.parts[i] = {{narrow(groups), narrow(part.matrix->rows), part.bias.count > 0 ? 1 : 0}};
    groups += divide_up(pairs_of(i), core.group_size >> problem.team_size_log2);
  }
  step.add(core.program, "matvec")
      .bundle(matvec_slots(matvec))
      .args(problem)
      .over({groups * matvec.vectors * core.group_size}, {core.group_size});
  step.algorithm = text(matvec.gated ? "gated " : "", "matrix-vector, ", format.bits, " bits, teams of ",
                        1 << problem.team_size_log2);
}

// Runs the program on one made-up vector, with the same few rows for each part.
Result<bool> agrees_with_host(const std::shared_ptr<Context>& context, const MatvecCore& core,
                              Matvec sample) {
  constexpr std::int64_t rows = 5;
  const MatrixFormat format = sample.parts[0].matrix->format;
  INLAY_ASSIGN(const SampleMatrix made, SampleMatrix::like(*context, format, rows));
  // A power of two that keeps the sums near 1.
  const float bound = std::ldexp(1.0F, 1 - static_cast<int>(std::bit_width<std::uint64_t>(format.depth)) / 2);
  const std::vector<float> x = made_up_numbers(format.depth, 4, bound);
  const std::vector<float> gains = made_up_numbers(format.depth, 5, bound);
  const std::vector<float> terms = made_up_numbers(rows, 6);
  sample.vectors = 1;
  sample.epsilon = 1e-6F;
  sample.activation = sample.activation.is_identity() ? Activation() : revealing(sample.activation);

  const float squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0F);
  const float norm = 1 / std::sqrt(squares / static_cast<float>(format.depth) + sample.epsilon);
  const auto term = [&](const Operand& operand, std::int64_t row) {
    return operand.count > 0 ? terms[row] : 0;
  };
  const Matvec::Part& checked = sample.gated ? sample.parts.front() : sample.parts.back();
  std::vector<float> want(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    float sum = 0;
    for (std::int64_t k = 0; k < format.depth; ++k)
      sum += made.weights[row * format.depth + k] * x[k] * (sample.gains ? gains[k] * norm : 1);
    want[row] =
        static_cast<float>(sample.activation(sum + term(checked.bias, row) + term(sample.residual, row)));
    if (sample.gated) want[row] *= sum + term(sample.parts[1].bias, row);
  }

  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  const auto replace = [&](Operand& operand, const std::vector<float>& numbers) -> Status {
    if (operand.count == 0) return {};
    INLAY_ASSIGN(operand, trial->upload(numbers, operand.type));
    return {};
  };
  INLAY_TRY(replace(sample.x, x));
  INLAY_TRY(replace(sample.residual, terms));
  if (sample.gains) INLAY_TRY(replace(*sample.gains, gains));
  for (Matvec::Part& part : sample.parts) {
    part.matrix = &made.matrix;
    INLAY_TRY(replace(part.bias, terms));
    INLAY_TRY(replace(part.y, std::vector<float>(rows, NAN)));
  }
  LaunchStep step(trial->stream());
  add_launch(step, core, sample);
  INLAY_TRY(trial->run(step));
  return trial->agree(checked.y, want, 2e-3F);
}

}  // namespace

Source matvec_source(const Matvec& matvec, DataType precision) {
  const Operand& y = matvec.parts[0].y;
  DataType bias = DataType::f32;
  for (const Matvec::Part& part : matvec.parts) bias = part.bias.count > 0 ? part.bias.type : bias;
  return Source("activations.cl")
      .file("types.cl")
      .file("matvec_parts.cl")
      .define("GATED", matvec.gated)
      .define("BIAS_T", type_name(bias))
      .define("RESIDUAL_T", type_name(matvec.residual.count > 0 ? matvec.residual.type : y.type))
      .define("Y_T", type_name(y.type))
      .define("ACTIVATION", function_name(matvec.activation.function, precision));
}

std::vector<Slot> matvec_slots(const Matvec& matvec) {
  std::vector<Slot> slots(9, Slot::fixed());
  for (std::size_t i = 0; i < matvec.parts.size(); ++i) {
    slots[i] = matvec.parts[i].y.slot;
    slots[3 + i] = matvec.parts[i].matrix->slot();
    slots[6 + i] = matvec.parts[i].bias.slot;
  }
  slots.insert(slots.end(), {matvec.x.slot, matvec.gains.value_or(Operand()).slot, matvec.residual.slot});
  return slots;
}

Result<MatvecCore> MatvecCore::build(Context& context, Source source, const char* file,
                                     std::initializer_list<const char*> kernels, const MatrixFormat& format,
                                     DataType x, std::optional<DataType> gains) {
  const DeviceProfile& device = context.device();
  // On a processor a team is one work-item.
  if (device.is_gpu) source = with_subgroups(context, source);
  format.describe(source.file("team.cl"))
      .file("matvec_core.cl")
      .file(file)
      .define("AHEAD", chunks_ahead(device, format))
      .define("X_T", type_name(x))
      .define("ALIGNED", format.depth % 4 == 0)
      .define("NORMED", gains.has_value())
      .define("GAIN_T", type_name(gains.value_or(DataType::f32)));
  // A compiler may allow this kernel a smaller work-group than the device does, or need more local memory.
  auto group = static_cast<std::int64_t>(device.group_size(device.is_gpu ? 256 : 64));
  for (std::int64_t tile = tile_size(device, format.depth, group);;) {
    group = std::min(group, tile / 4);
    MatvecCore core{Source(source).define("GROUP_SIZE", group).define("TILE", tile), nullptr, group};
    INLAY_ASSIGN(core.program, context.program(core.source));
    Status fits;
    for (const char* kernel : kernels) {
      Launch launch(context, core.program, kernel);
      group = std::min(group, launch.group_size(group));
      if (fits) fits = launch.over({core.group_size}, {core.group_size}).status();
    }
    if (fits) return core;
    if (group == core.group_size) (tile > smallest_tile ? tile : group) /= 2;
    if (group == 0) return fits;
  }
}

int MatvecCore::team_size_log2(const DeviceProfile& device, const MatrixFormat& format,
                               std::int64_t pairs) const {
  // A processor's core streams a row best alone. On a GPU eight neighbours read a line of the cache, and more
  // share a row while that leaves no compute unit with two work-groups.
  if (!device.is_gpu) return 0;
  std::int64_t size = std::min<std::int64_t>(8, group_size);
  while (size < group_size && size < format.sizes().row_chunks &&
         divide_up(pairs * 2 * size, group_size) <= device.compute_units) {
    size *= 2;
  }
  return std::countr_zero(static_cast<std::uint64_t>(size));
}

Status add_matvec(const std::shared_ptr<Context>& context, LaunchStep& step, const Matvec& matvec) {
  INLAY_ASSIGN(const MatvecCore core, build_matvec(*context, matvec));
  if (!matvec.parts[0].matrix->format.tensor_layout)
    INLAY_TRY(
        context->programs().verify(core.source, [&] { return agrees_with_host(context, core, matvec); }));
  add_launch(step, core, matvec);
  return {};
}

void offer_matvec(LaunchStep& step, const Matvec& matvec) {
  if (!step.takes_offers()) return;
  if (const Result<MatvecCore> core = build_matvec(step.context(), matvec))
    step.offer(core->program, "matvec", core->group_size);
}

}  // namespace inlay::detail::opencl
