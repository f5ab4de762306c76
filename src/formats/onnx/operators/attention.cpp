#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/movement.hpp>

#include "src/formats/onnx/attributes/heads.hpp"
#include "src/formats/onnx/attributes/scaling.hpp"
#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {
namespace {

/// A cache [batch, heads, past, size], which may be absent, followed by new heads.
Term extended(const Term& past, const Term& heads) {
  return past ? concat({past, swap_heads(heads)}, 2) : swap_heads(heads);
}

/// Attends over the past too. Gives the present keys and values.
Terms use_past(Attend& attend, const Term& past_keys, const Term& past_values) {
  require(!past_keys == !past_values, "past keys and past values go together");
  Terms present{extended(past_keys, attend.k), extended(past_values, attend.v)};
  if (past_keys) {
    attend.k = swap_heads(present[0]);
    attend.v = swap_heads(present[1]);
    attend.cached = true;
  }
  return present;
}

/// The keys that a query may see lie up to `left` before it and `right` after it; -1 is any number.
struct Reach {
  std::int64_t left = -1;
  std::int64_t right = -1;
};

/// To be called before `use_past`. The first query is at the position of the first new key, unless there are
/// lengths. Attributes are used wherever they can be, since only they let a kernel skip keys.
void limit_keys(Attend& attend, const Term& past_keys, Reach reach) {
  if (reach.left >= oversized) reach.left = -1;
  if (reach.left < 0 && reach.right < 0) return;
  if (attend.lengths || have_same_size(attend.q, attend.k, 1)) {
    attend.window = std::exchange(reach.left, -1) + 1;
    attend.causal = reach.right == 0;
    if (reach.right <= 0) return;
  }
  const Operand past = past_keys ? Operand(dim(past_keys, 2)) : Operand(0);
  const Operand first = attend.lengths ? Operand(per_batch(attend.lengths) - dim(attend.q, 1)) : past;
  const Term distances = key_distances(attend.q, dim(attend.k, 1) + past, first);
  if (reach.right >= 0) attend.allow_only(less_equal(distances, reach.right));
  if (reach.left >= 0) attend.allow_only(less_equal(-reach.left, distances));
}

void add_mask(const Call& call, Attend& attend, const Term& mask) {
  if (mask.type() == DataType::boolean) {
    attend.allow_only(mask);
  } else {
    attend.add_to_mask(mask);
  }
  // From opset 24 a mask may stop short of the keys, and hides the rest.
  const Term keys = plus_optional(dim(attend.k, 1), call.optional(4) ? dim(call.input(4), 2) : Term());
  if (call.opset() < 24 || mask.size(-1) == keys.known()) return;
  const Term leading = mask.list(Integers(mask.rank() - 1));
  attend.mask = pad(attend.mask, join(mask, {leading, 0}), join(mask, {leading, keys - dim(mask, -1)}),
                    attend.mask.number(-infinity));
}

Terms attention(const Call& call) {
  const bool joined = call.input(0).has_rank() ? call.input(0).rank() == 3 : call.has("q_num_heads");
  const auto heads = [&](int index, std::string_view count) {
    return joined ? split_heads(call.input(index), call.positive(count)) : swap_heads(call.input(index));
  };
  Attend attend{heads(0, "q_num_heads"), heads(1, "kv_num_heads"), heads(2, "kv_num_heads")};
  if (call.has("scale")) attend.scale = call.real("scale");
  attend.softcap = call.real("softcap", 0);
  if (const Term lengths = call.optional(6)) {
    require(!call.optional(4), "nonpad_kv_seqlen cannot be used with a past");
    attend.lengths = as_list(cast(lengths, DataType::i64));
  }
  if (call.optional(3)) add_mask(call, attend, call.input(3));
  Reach reach{call.integer("left_window_size", -1), call.integer("right_window_size", -1)};
  require(reach.left >= -1 && reach.right >= -1, "a window's size must be -1 or more");
  if (call.flag("is_causal")) reach.right = 0;
  limit_keys(attend, call.optional(4), reach);
  const Terms present = use_past(attend, call.optional(4), call.optional(5));

  const std::int64_t stage = call.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode cannot be ", stage);
  const Terms results = call.wants(3) ? attend.stages() : Terms{attend.result()};
  const Term y = joined ? merge_heads(results[0]) : swap_heads(results[0]);
  return {y, present[0], present[1], call.wants(3) ? results[1 + stage] : Term()};
}

/// Rotates an input that is either [batch, sequence, heads * size] or [batch, heads, sequence, size].
Term rotate_input(const Call& call, const Term& x, FunctionRef<Operand()> head_count,
                  FunctionRef<Term(const Term& heads, int table)> angles) {
  const bool joined = x.rank() == 3;
  const Term heads = joined ? split_heads(x, head_count()) : swap_heads(x);
  const std::int64_t span = call.integer("rotary_embedding_dim", 0);
  const Term half = span != 0 ? x.list({call.positive("rotary_embedding_dim") / 2}) : dim(heads, 3) / 2;
  const auto table = [&](int index) {
    const Term given = cast(angles(heads, index), x.type());
    const Term fitted = given.size(-1) == half.known() ? given : slice(given, -1, 0, half);
    return fitted.has_rank() && fitted.rank() == 2 ? unsqueeze(fitted, {0}) : fitted;
  };
  const Term y = emit(op::Rotary{call.flag("interleaved")}, {heads, table(0), table(1)});
  return joined ? merge_heads(y) : swap_heads(y);
}

Terms rotary_embedding(const Call& call) {
  const Term positions = call.optional(3);
  return {rotate_input(
      call, call.input(0), [&] { return Operand(call.positive("num_heads")); },
      [&](const Term&, int table) {
        return positions ? gather(call.input(1 + table), positions) : call.input(1 + table);
      })};
}

// The rest are ONNX Runtime's.

Terms microsoft_rotary_embedding(const Call& call) {
  call.forbid_flag("is_packed_batching");
  if (call.real("scale", 1) != 1) unsupported("a scale");
  const Term x = call.input(0);
  const Term given = call.input(1);
  const auto head_count = [&] {
    return call.integer("num_heads", 0) != 0 ? Operand(call.positive("num_heads"))
                                             : dim(x, 2) / (dim(call.input(2), 1) * 2);
  };
  return {rotate_input(call, x, head_count, [&](const Term& heads, int table) {
    return gather(call.input(2 + table), given.rank() == 2 ? given : range(dim(heads, 1)) + as_scalar(given));
  })};
}

/// Each token has three positions (in time, height and width), and each pair turns by one of them.
Terms multimodal_rotary_embedding(const Call& call) {
  call.forbid_flag("is_packed_batching");
  const Term x = call.input(0);
  const Term positions = call.input(1);
  positions.expect_rank(3, "position_ids");
  const Integers sections = call.integers("mrope_section");
  require(sections.size() == 3, "mrope_section must have three entries");
  for (const std::int64_t size : sections)
    require(size >= 0 && size < 1 << 20, "a section cannot have ", size, " pairs");
  const Term pairs = range(x.list({sections[0] + sections[1] + sections[2]}));
  const bool alternate = call.flag("mrope_layout");
  const auto follow = [&](int stream) {
    return alternate ? both(equal(pairs % 3, stream), less(pairs, 3 * sections[stream]))
                     : less_equal(stream == 1 ? sections[0] : sections[0] + sections[1], pairs);
  };
  const auto head_count = [&] {
    return call.integer("num_heads", 0) != 0 ? Operand(call.positive("num_heads"))
                                             : dim(x, 2) / (dim(call.input(2), 1) * 2);
  };
  return {rotate_input(call, x, head_count, [&](const Term&, int table) {
    const Term all = slice(gather(call.input(2 + table), positions), 3, 0, dims(pairs));
    return scaled(where(follow(2), pick(all, 0, 2), where(follow(1), pick(all, 0, 1), pick(all, 0, 0))),
                  call.real("scale", 1));
  })};
}

/// There, a scale of zero means the default.
std::optional<float> given_scale(const Call& call) {
  return call.real("scale", 0) != 0 ? std::optional(call.real("scale")) : std::nullopt;
}

/// A mask of ones and zeros, [batch, keys] or [batch, queries, keys]; or the end, and then perhaps the start,
/// of each batch's keys.
void apply_padding_mask(const Call& call, Attend& attend, const Term& mask) {
  if (!mask) return;
  const float penalty = call.real("mask_filter_value", -10000);
  if (mask.rank() == 2 || mask.rank() == 3) {
    return attend.allow_only(less(0, unsqueeze(mask, mask.rank() == 2 ? Integers{1, 2} : Integers{1})),
                             penalty);
  }
  const Term batch = dim(attend.q, 0);
  if (mask.rank() != 1 || (batch.is_constant() && mask.size(0) > 2 * attend.q.size(0))) {
    unsupported("a mask of the shape ", mask.shape());
  }
  const Term bounds = pad(mask, 0, batch);
  const Term keys = range(dim(attend.k, 1));
  const Term ends = per_batch(slice(bounds, 0, 0, batch));
  const Term starts = per_batch(slice(bounds, 0, batch, batch * 2));
  attend.allow_only(both(less_equal(starts, keys), less(keys, ends)), penalty);
}

/// Attention over q, k and v side by side, with a past that stacks keys and values.
Terms attend_projected(const Call& call, const Term& qkv, const Term& mask, const Term& past,
                       const Term& bias) {
  call.forbid_flag("do_rotary");
  call.forbid_flag("past_present_share_buffer");
  const Integers listed = call.integers("qkv_hidden_sizes");
  const Term widths = listed.empty() ? expand(dim(qkv, 2) / 3, {3}) : reshape(qkv.list(listed), {3});
  const std::int64_t heads = call.positive("num_heads");
  const Term keys = entry(widths, 0);
  const Term values = keys + entry(widths, 1);
  Attend attend{split_heads(slice(qkv, 2, 0, keys), heads), split_heads(slice(qkv, 2, keys, values), heads),
                split_heads(slice(qkv, 2, values, to_end), heads), given_scale(call)};
  const Term past_keys = past ? pick(past, 0, 0) : past;
  if (call.flag("unidirectional")) limit_keys(attend, past_keys, {.right = 0});
  const Terms present = use_past(attend, past_keys, past ? pick(past, 0, 1) : past);
  apply_padding_mask(call, attend, mask);
  attend.add_to_mask(bias);
  const Term y = merge_heads(attend.result());
  if (!call.wants(1)) return {y};
  return {y, concat({unsqueeze(present[0], {0}), unsqueeze(present[1], {0})}, 0)};
}

Terms microsoft_attention(const Call& call) {
  const Term qkv = matmul(call.input(0), call.input(1), false, call.optional(2));
  return attend_projected(call, qkv, call.optional(3), call.optional(4), call.optional(5));
}

Terms quantized_attention(const Call& call) {
  const Term product = scaled_product(call.input(0), {call.input(3), call.optional(6)}, call.input(1),
                                      {call.input(4), call.optional(7)});
  const Term bias = call.input(2);
  return attend_projected(call, cast(product, bias.type()) + bias, call.optional(5), call.optional(8), {});
}

/// The rows of a cache [batch * beams, heads, capacity, size] as each beam sees them. `origins`, [batch,
/// beams, capacity], names the beam that wrote each of the first `length` rows.
Term follow_beams(const Term& cache, const Term& origins, const Term& length) {
  origins.expect_rank(3, "cache_indirection");
  if (origins.size(1) == 1) return cache;
  const Term beams = dim(origins, 1);
  const Term own = per_batch(range(dim(cache, 0)));
  const Term listed = reshape(cast(origins, DataType::i64), {dim(cache, 0), 1, dim(origins, 2), 1});
  const Term is_past = unsqueeze(less(range(dim(cache, 2)), length), {1});
  return emit(op::GatherElements{0},
              {cache, expand(where(is_past, own - own % beams + listed, own), {dims(cache)})});
}

/// The same as `use_past`, for buffers of which only the first `past_sequence_length` rows are in use.
Terms use_buffers(const Call& call, Attend& attend) {
  const Term length = join(attend.q, {call.input(8)});
  attend.lengths = length + dim(attend.k, 1);
  attend.causal = call.flag("unidirectional");
  Terms present;
  for (const auto& [heads, input] : {std::pair(&attend.k, 6), std::pair(&attend.v, 7)}) {
    present.push_back(emit(op::CacheAppend{}, {call.input(input), *heads, length}));
    *heads =
        swap_heads(call.optional(9) ? follow_beams(present.back(), call.input(9), length) : present.back());
  }
  return present;
}

Terms multi_head_attention(const Call& call) {
  require(call.optional(8) || !call.optional(9), "cache_indirection needs past_sequence_length");
  if (!call.optional(1) || !call.optional(2)) unsupported("packed keys and values");
  const std::int64_t count = call.positive("num_heads");
  const Term bias = call.optional(3);
  const Term width = dim(call.input(0), 2);
  const auto heads = [&](int index) {
    const Term x = call.input(index);
    if (x.has_rank() && x.rank() == 4) return swap_heads(x);
    const Operand end = index == 2 ? Operand(to_end) : width * (index + 1);
    return split_heads(bias ? x + slice(bias, 0, width * index, end) : x, count);
  };
  Attend attend{heads(0), heads(1), heads(2), given_scale(call)};
  if (call.flag("unidirectional") && !call.optional(8)) limit_keys(attend, call.optional(6), {.right = 0});
  const Terms present =
      call.optional(8) ? use_buffers(call, attend) : use_past(attend, call.optional(6), call.optional(7));
  apply_padding_mask(call, attend, call.optional(4));
  attend.add_to_mask(call.optional(5));
  return {merge_heads(attend.result()), present[0], present[1]};
}

constexpr std::string_view projected_attributes =
    "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim "
    "scale "
    "unidirectional";

constexpr Operator table[] = {
    {"Attention", 23, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
     "softcap softmax_precision",
     attention},
    {"RotaryEmbedding", 23, 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
    {"Attention", 1, 7, projected_attributes, microsoft_attention, microsoft},
    {"MRotaryEmbedding", 1, 4,
     "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim scale",
     multimodal_rotary_embedding, microsoft},
    {"MultiHeadAttention", 1, 10, "mask_filter_value num_heads scale unidirectional", multi_head_attention,
     microsoft},
    {"QAttention", 1, 9, projected_attributes, quantized_attention, microsoft},
    {"RotaryEmbedding", 1, 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
     microsoft_rotary_embedding, microsoft},
};

}  // namespace

std::span<const Operator> attention_operators() { return table; }

}  // namespace inlay::detail::onnx
