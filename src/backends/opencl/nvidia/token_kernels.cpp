#include "src/backends/opencl/nvidia/token_kernels.hpp"

#include <algorithm>
#include <bit>

#include "src/backends/opencl/decoder/token_kernels.hpp"
#include "src/backends/opencl/nvidia/table.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::int64_t group_size = 256;
constexpr std::int64_t warps = 8;
constexpr std::int64_t block_rows = 8;

/// The kernel's argument; token_share.cl explains it.
struct StreamProblem {
  MatrixSizes sizes;
  Count steps, warp_turns;
  std::array<cl_int4, 3> parts{};
  cl_int share = 0, has_residual = 0;
  float alpha = 0, beta = 0, epsilon = 0, inverse_depth = 0;
  std::array<cl_int, 2> unused{};
};

constexpr std::int64_t deepest = 16384;
constexpr std::int64_t most_blocks = 160;

bool streams(const Matvec& matvec) {
  const MatrixFormat& format = matvec.parts[0].matrix->format;
  const auto fits = [&](const Matvec::Part& part) {
    // Chunks are counted in 32 bits.
    return (format.block == 0 || part.matrix->rows % 8 == 0) &&
           part.matrix->rows * format.sizes().row_chunks < std::int64_t{1} << 30;
  };
  return matvec.may_round &&
         (format.block > 0 ? format.term_rows == block_rows : format.type == DataType::f16) &&
         format.depth % 8 == 0 && format.depth <= deepest && std::ranges::all_of(matvec.parts, fits);
}

std::int64_t capacity_of(const MatrixFormat& format) { return divide_up(format.depth, 2048) * 2048; }

/// As many as fit the core's Room into a task's local memory.
std::int64_t ring_slots(const MatrixFormat& format) {
  std::int64_t slot_bytes = 2048;
  std::int64_t other_bytes = capacity_of(format) * 2 + (most_blocks + warps) * 32;
  if (format.block > 0) {
    const std::int64_t blocks = divide_up(256, format.block);
    const std::int64_t zero_point_bytes =
        format.decoding == MatrixFormat::Decoding::packed_zero ? divide_up(blocks, 2) : 0;
    const std::int64_t row_bytes =
        blocks * static_cast<std::int64_t>(size_of(format.type)) + zero_point_bytes;
    slot_bytes += divide_up(2 * block_rows * row_bytes, 128) * 128;
    other_bytes += capacity_of(format) / 8 + warps * 32 + 128;
  }
  return (static_cast<std::int64_t>(task_local_bytes) - other_bytes) / (warps * slot_bytes);
}

Source stream_source(const Matvec& matvec) {
  const MatrixFormat& format = matvec.parts[0].matrix->format;
  Source source = matvec_source(matvec, matvec.parts[0].y.type).file("ptx.cl");
  if (format.block > 0)
    source.define("BLOCK_SHIFT", std::countr_zero(static_cast<std::uint64_t>(format.block / 32)));
  return format.describe(source)
      .file("token_share.cl")
      .file(format.block > 0 ? "token_core_codes.cl" : "token_core_halves.cl")
      .file("token_matvec.cl")
      .define("X_T", type_name(matvec.x.type))
      .define("NORMED", matvec.gains.has_value())
      .define("GAIN_T", type_name(matvec.gains.value_or(Operand()).type))
      .define("RING", ring_slots(format))
      .define("CAPACITY", capacity_of(format))
      .define("MOST_BLOCKS", most_blocks);
}

void add_stream(LaunchStep& step, const Program& program, const Matvec& matvec) {
  const MatrixFormat& format = matvec.parts[0].matrix->format;
  const MatrixSizes sizes = format.sizes();
  const std::int64_t matrices = matvec.gated ? 2 : 1;
  const auto groups_of = [&](std::size_t part, std::int64_t share) {
    const std::int64_t rows = matvec.parts[part].matrix->rows;
    const std::int64_t blocks = format.tensor_layout ? divide_up(rows, 32) * 4 : divide_up(rows, 8);
    return matvec.gated && part > 0 ? 0 : divide_up(blocks, share);
  };
  const auto all_groups = [&](std::int64_t share) {
    std::int64_t groups = 0;
    for (std::size_t part = 0; part < matvec.parts.size(); ++part) groups += groups_of(part, share);
    return groups;
  };
  // The smallest share that takes no more waves than the largest. A turn of codes takes two blocks.
  const std::int64_t units = step.device().compute_units;
  const std::int64_t most_groups = divide_up(all_groups(most_blocks / matrices), units) * units;
  const std::int64_t least_share = format.block > 0 ? 2 / matrices : 1;
  std::int64_t share = least_share;
  while (all_groups(share) > most_groups) share += least_share;

  const std::int64_t steps = divide_up(sizes.row_chunks, 8);
  const std::int64_t turns = steps * share * matrices / (format.block > 0 ? 2 : 1);
  StreamProblem problem{.sizes = sizes,
                        .steps = steps,
                        .warp_turns = divide_up(turns, warps),
                        .share = narrow(share),
                        .has_residual = matvec.residual.count > 0 ? 1 : 0,
                        .alpha = matvec.activation.alpha,
                        .beta = matvec.activation.beta,
                        .epsilon = matvec.epsilon,
                        .inverse_depth = 1.0F / static_cast<float>(format.depth)};
  problem.parts.fill({{INT32_MAX}});
  std::int64_t groups = 0;
  for (std::size_t i = 0; i < matvec.parts.size(); ++i) {
    const Matvec::Part& part = matvec.parts[i];
    problem.parts[i] = {{narrow(groups), narrow(part.matrix->rows), part.bias.count > 0 ? 1 : 0}};
    groups += groups_of(i, share);
  }
  Launch& launch = step.add(program, "matvec");
  launch.bundle(matvec_slots(matvec)).args(problem).over({groups * group_size}, {group_size});
  for (const Matvec::Part& part : matvec.parts)
    launch.streams(part.matrix->memory.buffer, format.places(part.matrix->rows).end);
  step.algorithm = text(matvec.gated ? "gated " : "", "matrix-vector, ", format.bits, " bits, streamed");
}

/// The kernel's argument; token_attention.cl explains it.
struct Token {
  cl_int2 q_strides{}, k_strides{}, v_strides{};
  cl_int q_pairs = 0, k_pairs = 0;
  cl_int interleaved = 0, angle_batch_stride = 0;
  cl_int past_keys = 0, positions_stride = 0;
};

std::int64_t lanes_of(const AttentionProblem& p) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(p.key_width / 8)));
}

bool attends(const TokenAttention& token) {
  const Attention& attention = token.attention;
  const AttentionProblem& p = attention.problem;
  const auto is_dense = [](const TokenAttention::Heads& heads) { return heads.strides.s[3] == 1; };
  const bool copies_all =
      !token.past || (p.window == 0 && p.mask_keys >= p.keys && !p.has_starts && (*token.past)[0].count > 0 &&
                      (*token.past)[0].type == (*token.past)[1].type);
  return p.key_width == p.value_width && p.key_width % 8 == 0 && p.key_width > 0 &&
         p.key_width <= group_size && is_dense(token.q) && is_dense(token.k) && is_dense(token.v) &&
         token.v.turned_pairs == 0 && !attention.replaced && attention.k.type != DataType::bf16 && copies_all;
}

Source attention_source(const TokenAttention& token) {
  const Attention& attention = token.attention;
  return Source("ptx.cl")
      .file("types.cl")
      .file("attention_problem.cl")
      .file("token_attention.cl")
      .define("GROUPED", 1)
      .define("REPLACES", 0)
      .define("MASKED", attention.masked)
      .define("CAPPED", attention.problem.softcap > 0)
      .define("WINDOWED", attention.problem.window > 0)
      .define("COPIES", token.past.has_value())
      .define("LANES", lanes_of(attention.problem))
      .define("Q_T", type_name(token.q.operand.type))
      .define("NEW_K_T", type_name(token.k.operand.type))
      .define("NEW_V_T", type_name(token.v.operand.type))
      .define("K_T", type_name(token.past ? (*token.past)[0].type : attention.k.type))
      .define("V_T", "K_T")
      .define("CACHE_T", type_name(attention.k.type))
      .define("COS_T", type_name(token.cosines.type))
      .define("SIN_T", type_name(token.sines.type))
      .define("MASK_T", type_name(attention.mask.type))
      .define("Y_T", type_name(attention.y.type));
}

/// Zero where the keys are so many that reading them again for each head of queries would cost more than the
/// launches that are saved.
std::int64_t split_count(const DeviceProfile& device, const Attention& attention) {
  constexpr std::int64_t most_splits = 16;
  constexpr std::int64_t most_turns = 48;
  const AttentionProblem& p = attention.problem;
  const std::int64_t heads = attention.batch * p.heads * p.group;
  const std::int64_t runs =
      divide_up(p.window > 0 ? std::min(p.window, p.keys) : p.keys, group_size / lanes_of(p));
  const std::int64_t splits = std::clamp<std::int64_t>(
      std::min({device.compute_units / heads, divide_up(runs, 2), most_splits}), 1, most_splits);
  return divide_up(runs, splits) * divide_up(heads, device.compute_units) <= most_turns ? splits : 0;
}

Status add_token_attention(LaunchStep& step, const Program& program, const TokenAttention& token,
                           std::int64_t splits) {
  const Attention& attention = token.attention;
  AttentionProblem problem = attention.problem;
  problem.splits = splits;
  const std::int64_t heads = attention.batch * problem.heads * problem.group;
  const auto strides = [](const TokenAttention::Heads& of) { return pair(of.strides.s[0], of.strides.s[2]); };
  const Token argument{strides(token.q),
                       strides(token.k),
                       strides(token.v),
                       narrow(token.q.turned_pairs),
                       narrow(token.k.turned_pairs),
                       token.interleaved ? 1 : 0,
                       narrow(token.angle_batch_stride),
                       problem.keys - (token.past ? 1 : 0),
                       token.positions.count > 1 ? 1 : 0};
  const std::array past = token.past.value_or(std::array{attention.k, attention.v});
  INLAY_ASSIGN(const Buffer counters, step.stream().counters());
  step.add(program, "token_attention")
      .bundle({attention.y.slot, token.q.operand.slot, token.k.operand.slot, token.v.operand.slot,
               past[0].slot, past[1].slot, attention.k.slot, attention.v.slot, token.cosines.slot,
               token.sines.slot, token.positions.slot,
               step.scratch(heads * splits * (4 + problem.value_width) * sizeof(float))})
      .args(attention.mask.slot, attention.sinks, counters, attention.fault, problem, argument)
      .over({heads * splits * group_size}, {group_size});
  step.algorithm = text("whole token", splits > 1 ? text(" split ", splits) : "");
  return {};
}

class ChainedTokenKernels final : public TokenKernels {
 public:
  std::int64_t term_rows(const MatrixFormat& format) const override {
    const bool can_stream = format.bits == 4 && format.block >= 32 &&
                            std::has_single_bit(static_cast<std::uint64_t>(format.block));
    return can_stream ? block_rows : 1;
  }
  bool takes(const Matvec& matvec) const override { return streams(matvec); }
  bool takes(const DeviceProfile& device, const TokenAttention& token) const override {
    return attends(token) && split_count(device, token.attention) > 0;
  }

  Status add(LaunchStep& step, const Matvec& matvec, bool only_offer) const override {
    INLAY_ASSIGN(const Program program, step.context().program(stream_source(matvec)));
    step.offer(program, "matvec", group_size);
    if (!only_offer) add_stream(step, program, matvec);
    return {};
  }

  Status add(LaunchStep& step, const TokenAttention& token, bool only_offer) const override {
    INLAY_ASSIGN(const Program program, step.context().program(attention_source(token)));
    step.offer(program, "token_attention", group_size);
    return only_offer
               ? Status()
               : add_token_attention(step, program, token, split_count(step.device(), token.attention));
  }
};

}  // namespace

const TokenKernels& chained_token_kernels() {
  static constexpr ChainedTokenKernels kernels;
  return kernels;
}

}  // namespace inlay::detail::opencl
