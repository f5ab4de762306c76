#include "src/formats/tflite/rules/decoder.hpp"

#include <cmath>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>

#include "src/formats/tflite/file/custom_options.hpp"

// The operators that LiteRT's PyTorch converter writes for decoders. Their heads are [batch, tokens, heads,
// size], in caches too.

namespace inlay::detail::tflite {
namespace {

constexpr std::string_view attention_name = "odml.scaled_dot_product_attention";
constexpr std::string_view internal_cache_name = "odml.update_kv_cache";

bool is_plain_heads(const Term& x) { return x && x.type() == DataType::f32 && x.shape().rank() == 4; }

/// Whether the inputs are queries, keys, values and a mask, with known numbers of heads that fit.
bool takes_heads(const Lowering& node) {
  for (int input = 0; input < 4; ++input) {
    if (!is_plain_heads(node.input(input))) return false;
  }
  const Term q = node.input(0);
  const std::int64_t groups = node.input(1).size(2);
  return node.input_count() == 4 && node.output_count() == 1 && q.size(3) > 0 && groups > 0 &&
         q.size(2) > 0 && q.size(2) % groups == 0;
}

void attend(Lowering& node, Bytes attributes) {
  const CustomOptions options = attributes.empty() ? CustomOptions() : CustomOptions::read(attributes);
  const Term q = node.input(0);
  const auto scale =
      static_cast<float>(options.number("scale", 1 / std::sqrt(static_cast<double>(q.size(3)))));
  const auto cap = static_cast<float>(options.number("logit_cap"));
  const Term k = node.input(1);
  if (cap == 0 && k.size(2) == q.size(2))
    return node.give(emit(op::Attention{scale}, {q, k, node.input(2), node.input(3)}));
  const op::GroupQueryAttention op{.scale = scale, .softcap = cap, .zero_masked_rows = false};
  node.give(emit(op, {q,
                      transpose(k, {0, 2, 1, 3}),
                      transpose(node.input(2), {0, 2, 1, 3}),
                      {},
                      expand(node.input(3), {dim(k, 1)})}));
}

void attention(Lowering& node) {
  if (!takes_heads(node))
    unsupported("with other inputs than float32 queries, keys, values and mask of rank 4");
  attend(node, node.op().custom_options);
}

std::string cache_variable(const FileOperator& op, int output) {
  return text(internal_cache_name, '/', CustomOptions::read(op.custom_options).integer("layer_index"), '/',
              output);
}

void update_internal_cache(Lowering& node) {
  std::vector<Binding> caches;
  for (const int output : {0, 1}) {
    const auto found = node.scope().variables().find(cache_variable(node.op(), output));
    if (found == node.scope().variables().end() || !is_plain_heads(node.input(1 + output)))
      malformed("it needs positions, float32 keys and values of rank 4, and two caches of a fixed size");
    found->second = append_along(found->second, node.input(1 + output), 1, entry(node.list(0), 0));
    caches.push_back({found->second});
  }
  node.give(caches);
}

/// The tokens from the first whose position is lower than the one before are padding.
void update_external_cache(Lowering& node) {
  const Term positions = node.list(2);
  const Term tokens = range(dim(positions, 0));
  const Term falls = less(positions, gather(positions, maximum(tokens - 1, 0)));
  // Padding repeats the last real token.
  const Term written = minimum(tokens, smallest_along(where(falls, tokens, dim(positions, 0)), 0) - 1);
  const Term rows = unsqueeze(gather(positions, written), {1});
  std::vector<Binding> caches;
  for (const int output : {0, 1}) {
    if (!is_plain_heads(node.input(output)) || !is_plain_heads(node.input(3 + output)))
      malformed("its caches, keys and values must be float32 of rank 4");
    const Term slices = gather(squeeze(node.input(3 + output), {0}), written);
    caches.push_back(
        {unsqueeze(emit(op::ScatterND{}, {squeeze(node.input(output), {0}), rows, slices}), {0})});
  }
  node.give(caches);
}

constexpr OperatorRule rules[] = {
    {attention_name, attention, {}, "Float32, with a mask."},
    {"odml.update_external_kv_cache", update_external_cache},
    {internal_cache_name,
     update_internal_cache,
     {},
     "A position past the end is an error, and drops no older one."},
};

}  // namespace

Term append_along(const Term& cache, const Term& rows, int axis, const Term& start) {
  if (cache.rank() == 4 && axis == 2)
    return emit(op::CacheAppend{}, {cache, transpose(rows, {0, 2, 1, 3}), start});
  // As a cache of one head, with the axes before and after `axis` merged.
  const auto outer = [&](const Term& x) { return product(dims(x, 0, axis)); };
  const auto inner = [&](const Term& x) { return product(dims(x, axis + 1)); };
  const Term merged =
      emit(op::CacheAppend{}, {reshape(cache, {outer(cache), 1, dim(cache, axis), inner(cache)}),
                               reshape(rows, {outer(rows), dim(rows, axis), 1, inner(rows)}), start});
  return reshape(merged, {dims(cache)});
}

bool lower_attention_composite(Lowering& node) {
  if (node[schema::composite::name] != attention_name || !takes_heads(node)) return false;
  attend(node, node[schema::composite::attributes]);
  return true;
}

std::map<std::string, TensorInfo> internal_caches(Import& import) {
  std::map<std::string, TensorInfo> caches;
  for (const FileSubgraph& subgraph : import.file().subgraphs) {
    for (const FileOperator& op : subgraph.operators) {
      if (op.name != internal_cache_name || op.outputs.size() != 2) continue;
      for (const int output : {0, 1}) {
        const std::string name = cache_variable(op, output);
        if (op.outputs[output] == no_tensor || caches.contains(name)) continue;
        const auto declared = import.tensors().describe_if_supported(subgraph, op.outputs[output]);
        if (!declared || declared->type != DataType::f32 || declared->shape.rank() != 4) continue;
        import.tensors().reserve(DataType::f32, declared->shape);
        caches[name] = {
            DataType::f32, declared->shape, {}, unwrap(zeros(DataType::f32, declared->shape)).storage()};
      }
    }
  }
  return caches;
}

std::span<const OperatorRule> decoder_rules() { return rules; }

}  // namespace inlay::detail::tflite
