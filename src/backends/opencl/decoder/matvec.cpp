#include "src/backends/opencl/decoder/matvec.hpp"

#include <algorithm>
#include <bit>

#include "src/backends/opencl/gemm/tiles.hpp"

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

// Two sizes, since each is a program, and the smaller leaves room for more work-groups.
std::int64_t tile_size(const DeviceProfile& device, std::int64_t depth, std::int64_t group_size) {
  const std::int64_t room = usable_local_bytes(device, false) / 4 - 3 * group_size - 64;
  const auto largest =
      static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(room, 128)));
  return std::min<std::int64_t>(largest, depth <= 2048 && device.is_gpu ? 2048 : 8192);
}

// What fits the registers, beside the scales of codes.
std::int64_t chunks_ahead(const MatrixFormat& format) {
  if (format.block == 0) return 8;
  return format.bits > 2 && format.block % format.chunk() == 0 ? 4 : 2;
}

Result<MatvecCore> build_matvec(Context& context, const Matvec& matvec) {
  const Operand& y = matvec.parts[0].y;
  DataType bias = DataType::f32;
  for (const Matvec::Part& part : matvec.parts) bias = part.bias.count > 0 ? part.bias.type : bias;
  Source source("activations.cl");
  source.file("types.cl")
      .define("GATED", matvec.gated)
      .define("BIAS_T", type_name(bias))
      .define("RESIDUAL_T", type_name(matvec.residual.count > 0 ? matvec.residual.type : y.type))
      .define("Y_T", type_name(y.type))
      .define("ACTIVATION", function_name(matvec.activation.function));
  return MatvecCore::build(context, source, "matvec.cl", {"matvec"}, matvec.parts[0].matrix->format,
                           matvec.x.type, matvec.gains ? std::optional(matvec.gains->type) : std::nullopt);
}

}  // namespace

Result<MatvecCore> MatvecCore::build(Context& context, Source source, const char* file,
                                     std::initializer_list<const char*> kernels, const MatrixFormat& format,
                                     DataType x, std::optional<DataType> gains) {
  const DeviceProfile& device = context.device();
  format.describe(source.file("team.cl"))
      .file("matvec_core.cl")
      .file(file)
      .define("AHEAD", device.is_gpu ? chunks_ahead(format) : 1)
      .define("X_T", type_name(x))
      .define("ALIGNED", format.depth % 4 == 0)
      .define("NORMED", gains.has_value())
      .define("GAIN_T", type_name(gains.value_or(DataType::f32)));
  // A compiler may allow this kernel a smaller work-group than the device does.
  for (auto group = static_cast<std::int64_t>(device.group_size(device.is_gpu ? 256 : 64));; group /= 2) {
    const std::int64_t tile = tile_size(device, format.depth, group);
    if (tile < 4 * group && group > 1) continue;
    INLAY_ASSIGN(const Program program,
                 context.program(Source(source).define("GROUP_SIZE", group).define("TILE", tile)));
    Status fits;
    for (const char* kernel : kernels) {
      if (fits) fits = Launch(context, program, kernel).over({group}, {group}).status();
    }
    if (fits) return MatvecCore{program, group};
    if (group == 1) return fits;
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

Status add_matvec(LaunchStep& step, const Matvec& matvec) {
  INLAY_ASSIGN(const MatvecCore core, build_matvec(step.context(), matvec));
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
  std::vector<Slot> slots(9, Slot::fixed());
  std::int64_t groups = 0;
  for (std::size_t i = 0; i < matvec.parts.size(); ++i) {
    const Matvec::Part& part = matvec.parts[i];
    problem.parts[i] = {{narrow(groups), narrow(part.matrix->rows), part.bias.count > 0 ? 1 : 0}};
    groups += divide_up(pairs_of(i), core.group_size >> problem.team_size_log2);
    slots[i] = part.y.slot;
    slots[3 + i] = part.matrix->slot();
    slots[6 + i] = part.bias.slot;
  }
  slots.insert(slots.end(), {matvec.x.slot, matvec.gains.value_or(Operand()).slot, matvec.residual.slot});
  step.add(core.program, "matvec")
      .bundle(slots)
      .args(problem)
      .over({groups * matvec.vectors * core.group_size}, {core.group_size});
  step.algorithm = text(matvec.gated ? "gated " : "", "matrix-vector, ", format.bits, " bits, teams of ",
                        1 << problem.team_size_log2);
  return {};
}

void offer_matvec(LaunchStep& step, const Matvec& matvec) {
  if (!step.takes_offers()) return;
  if (const Result<MatvecCore> core = build_matvec(step.context(), matvec))
    step.offer(core->program, "matvec", core->group_size);
}

}  // namespace inlay::detail::opencl
