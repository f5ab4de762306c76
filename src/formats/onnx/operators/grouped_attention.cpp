#include <cmath>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/movement.hpp>

#include "src/formats/onnx/attributes/heads.hpp"
#include "src/formats/onnx/call.hpp"

// ONNX Runtime's GroupQueryAttention.

namespace inlay::detail::onnx {
namespace {

enum Input : std::uint8_t {
  query,
  key,
  value,
  past_key,
  past_value,
  seqlens_k,
  total_sequence_length,
  cos_cache,
  sin_cache,
  position_ids,
  attention_bias,
  head_sink,
  k_scale,
  v_scale,
  q_norm_weight,
  k_norm_weight,
  query_seqlens,
  input_count
};

/// A list with an entry per sequence, shaped to broadcast against scores and caches.
Term per_sequence(const Term& list) { return unsqueeze(list, {1, 2, 3}); }

class GroupedAttention {
 public:
  explicit GroupedAttention(const Call& call)
      : call_(call),
        window_(call.integer("local_window_size", -1)),
        causal_(call.flag("causal", true)),
        steps_(dim(call.input(query), 1)),
        total_(join(steps_, {call.input(total_sequence_length)})),
        lengths_(join(steps_, {call.input(seqlens_k)}) + 1),
        valid_(call.optional(query_seqlens) ? join(steps_, {call.input(query_seqlens)}) : steps_),
        // The shorter prompts of a batch are padded on the right, and start at zero too.
        starts_(maximum(lengths_ - valid_, 0)),
        rows_(starts_) {
    require(window_ == -1 || (causal_ && window_ > 0), "local_window_size cannot be ", window_);
    require(!call.optional(past_key) == !call.optional(past_value), "past keys and past values go together");
    if (call.text("k_quant_type", "NONE") != "NONE" || call.text("v_quant_type", "NONE") != "NONE")
      unsupported("a quantised cache");
  }

  Terms lower() {
    split();
    normalize(q_, q_norm_weight, "q_norm_epsilon");
    if (k_) normalize(k_, k_norm_weight, "k_norm_epsilon");
    if (call_.flag("do_rotary")) rotate();
    if (const Term bias = call_.optional(attention_bias)) mask_ = cast(bias, DataType::f32);
    if (!causal_) {
      const Term held = less(range(total_), per_sequence(lengths_));
      mask_ = plus_optional(where(held, held.number(DataType::f32, 0), -infinity), mask_);
    }
    const Terms present = call_.flag("sliding_window_cache") ? append_to_window() : append();

    op::GroupQueryAttention op{.scale = call_.real("scale", 0),
                               .softcap = std::max(call_.real("softcap", 0), 0.F),
                               .causal = causal_,
                               .window = std::max<std::int64_t>(window_, 0)};
    if (op.scale == 0 && is_number(q_.size(3))) {
      op.scale = 1 / std::sqrt(static_cast<float>(std::max<std::int64_t>(q_.size(3), 1)));
    } else if (op.scale == 0) {
      op.scale = 1;
      q_ = q_ * unary(UnaryFunction::rsqrt, cast(dim(q_, 3), q_.type()));
    }
    const Term y = merge_heads(emit(op, {q_, k_, v_, rows_, mask_, sinks()}));
    return {y, present[0], present[1], call_.wants(3) ? scores(op) : Term()};
  }

 private:
  /// Leaves out the keys and values of a layer that has none of its own, and reads another's cache.
  void split() {
    const std::int64_t queries = call_.positive("num_heads");
    const std::int64_t groups = call_.positive("kv_num_heads");
    if (!call_.optional(key)) {
      const Term all = split_heads(call_.input(query), queries + 2 * groups);
      q_ = slice(all, 2, 0, queries);
      k_ = slice(all, 2, queries, queries + groups);
      v_ = slice(all, 2, queries + groups, to_end);
      return;
    }
    q_ = split_heads(call_.input(query), queries);
    if (call_.input(key).size(1) == 0 && call_.optional(past_key)) return;
    k_ = reshape(call_.input(key), {dims(q_, 0, 2), groups, dim(q_, 3)});
    v_ = reshape(call_.input(value), {dims(q_, 0, 2), groups, dim(call_.input(value), 2) / groups});
  }

  void normalize(Term& heads, Input weight, std::string_view own_epsilon) const {
    if (!call_.optional(q_norm_weight) && !call_.optional(k_norm_weight)) return;
    const float epsilon = call_.real(own_epsilon, call_.real("qk_norm_epsilon", 1e-6F));
    heads = emit(op::Normalize{-1, epsilon, true}, {heads, call_.input(weight)});
  }

  Term positions() const {
    const Term offsets = range(steps_);
    if (const Term given = call_.optional(position_ids)) {
      const Term listed = slice(given, 1, 0, steps_);
      if (call_.optional(query_seqlens)) return listed;
      // Of a first prompt's positions, only the very first counts.
      return where(equal(steps_, total_), slice(as_list(given), 0, 0, 1) + offsets, listed);
    }
    const Term counted = unsqueeze(starts_, {1}) + offsets;
    // Padding may lie beyond the tables.
    return call_.optional(query_seqlens) ? minimum(counted, unsqueeze(lengths_, {1}) - 1) : counted;
  }

  void rotate() {
    const Term at = positions();
    const Term cos = gather(call_.input(cos_cache), at);
    const Term sin = gather(call_.input(sin_cache), at);
    for (Term* heads : {&q_, &k_}) {
      if (*heads) *heads = emit(op::Rotary{call_.flag("rotary_interleaved")}, {*heads, cos, sin});
    }
  }

  /// Turns the new keys and values into caches, each `room` longer than its past.
  void extend(FunctionRef<Term(const Term& past)> room) {
    for (const auto& [heads, input] : {std::pair(&k_, past_key), std::pair(&v_, past_value)}) {
      const Term past = call_.input(input);
      past.expect_rank(4, "a cache");
      const Term padded = pad(past, past.list({0, 0, 0, 0}), join(past, {0, 0, room(past), 0}));
      *heads = *heads ? emit(op::CacheAppend{}, {padded, *heads, rows_}) : past;
    }
  }

  /// The past may be a buffer with room to spare, or exactly as long as what it holds.
  Terms append() {
    if (call_.optional(past_key)) {
      extend([&](const Term& past) { return maximum(total_ - dim(past, 2), 0); });
    } else {
      k_ = swap_heads(k_);
      v_ = swap_heads(v_);
    }
    return {k_, v_};
  }

  /// Such a cache keeps its size. Whenever it overflows, it drops as many of its oldest rows as it can spare.
  Terms append_to_window() {
    require(window_ > 0, "sliding_window_cache needs a local_window_size");
    if (!k_) unsupported("a windowed cache without new keys");
    if (call_.wants(3)) unsupported("qk_output with a windowed cache");
    const Term capacity = dim(call_.input(past_key), 2);
    require(capacity.known().value_or(window_) >= window_, "the cache is shorter than its window");
    // The same check, for when the sizes are known: the window's last row must exist.
    const Term spare = capacity - gather(range(capacity), capacity.list({window_ - 1}));
    const auto dropped = [&](const Term& length) {
      return (maximum(length - capacity, 0) + spare - 1) / spare * spare;
    };
    const Term before = dropped(starts_);
    rows_ = starts_ - before;
    extend([&](const Term&) { return steps_; });

    const Term last = capacity + steps_ - 1;
    if (mask_) {
      const Term columns = minimum(range(last + 1) + per_sequence(before), dim(mask_, 3) - 1);
      mask_ = expand(mask_, {dim(q_, 0), 1, 1, 1});
      mask_ = emit(op::GatherElements{3}, {mask_, expand(columns, {dims(mask_, 0, 3), 1})});
    }
    const Term kept =
        minimum(unsqueeze(range(capacity), {1}) + per_sequence(dropped(lengths_) - before), last);
    const auto present = [&](const Term& cache) {
      return emit(op::GatherND{2}, {cache, expand(kept, {dims(cache, 0, 2), 1, 1})});
    };
    return {present(k_), present(v_)};
  }

  Term sinks() const {
    if (const Term given = call_.optional(head_sink)) return cast(given, DataType::f32);
    if (call_.integer("smooth_softmax", 0) <= 0) return {};
    return expand(q_.number(DataType::f32, 0), {dim(q_, 2)});
  }

  /// [batch, heads, queries, keys], before or after the softmax, with zeros for the keys that are hidden.
  Term scores(const op::GroupQueryAttention& op) const {
    const std::int64_t stage = call_.integer("qk_output", 0);
    require(stage == 1 || stage == 2, "the scores are an output only if qk_output is 1 or 2");
    const Term keys = cast(slice(k_, 2, 0, total_), DataType::f32);
    const Term grouped =
        reshape(swap_heads(widened(q_)), {dims(keys, 0, 2), dim(q_, 2) / dim(keys, 1) * steps_, dim(q_, 3)});
    Term x = reshape(matmul(grouped, keys, true), {dim(q_, 0), dim(q_, 2), steps_, total_}) * op.scale;
    if (op.softcap > 0) x = unary(UnaryFunction::tanh, x / op.softcap) * op.softcap;
    x = plus_optional(x, mask_);
    const Term behind = per_sequence(starts_) + unsqueeze(range(steps_), {1}) - range(total_);
    Term seen = causal_ ? less_equal(0, behind) : less(range(total_), per_sequence(lengths_));
    if (window_ > 0) seen = both(seen, less(behind, window_));
    x = where(seen, x, stage == 1 ? 0 : -infinity);
    if (stage == 2) {
      if (const Term sink = sinks()) x = concat({x, expand(unsqueeze(sink, {1, 2}), {dims(x, 0, 3), 1})}, 3);
      x = slice(emit(op::Softmax{}, {x}), 3, 0, total_);
    }
    return cast(x, q_.type());
  }

  const Call& call_;
  std::int64_t window_;
  bool causal_;
  // Lists of one entry, or of one for each sequence.
  Term steps_;
  Term total_;
  Term lengths_;  ///< With the new tokens.
  Term valid_;    ///< How many of the new tokens are not padding.
  Term starts_;   ///< The position of the first new token,
  Term rows_;     ///< and its row in the cache.
  Term q_;
  Term k_;
  Term v_;
  Term mask_;
};

Terms group_query_attention(const Call& call) { return GroupedAttention(call).lower(); }

constexpr Operator table[] = {
    {"GroupQueryAttention", 1, input_count,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
     "num_heads "
     "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax "
     "softcap v_quant_type",
     group_query_attention, microsoft},
};

}  // namespace

std::span<const Operator> grouped_attention_operators() { return table; }

}  // namespace inlay::detail::onnx
