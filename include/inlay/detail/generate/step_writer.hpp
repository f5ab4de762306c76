#pragma once

#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include <inlay/detail/generate/caches.hpp>
#include <inlay/detail/generate/graph_copy.hpp>
#include <inlay/detail/generate/step_graph.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

/// Small integer arithmetic in a step graph.
class StepTerms {
 public:
  explicit StepTerms(GraphBuilder& builder) : builder_(builder) {}

  ValueId sum(ValueId a, ValueId b) { return builder_.add(op::Binary{BinaryFunction::add}, {a, b}); }
  ValueId cast(ValueId x, DataType type) {
    return builder_[x].type == type ? x : builder_.add(op::Cast{type}, {x});
  }
  ValueId reshape(ValueId x, const std::vector<std::int64_t>& sizes) {
    return builder_.add(op::Reshape{}, {x, builder_.integers(sizes)});
  }
  /// As a list of one.
  ValueId size(ValueId x, std::int64_t axis) { return builder_.add(op::ShapeOf{axis, axis + 1}, {x}); }
  ValueId range(ValueId count) {
    return builder_.add(op::Range{}, {builder_.scalar(DataType::i64, 0), reshape(count, {}),
                                      builder_.scalar(DataType::i64, 1)});
  }

 private:
  GraphBuilder& builder_;
};

/// How a causal mask that is an input marks the keys that a query sees.
enum class MaskForm : std::uint8_t {
  usual,     ///< With 0 among floats that are added to the scores, and otherwise with 1.
  opposite,  ///< With 1 among floats that are otherwise 0, and with 0 among integers or booleans.
};

/// Writes a rewritten decoder as a step graph that means the same. Each of its inputs is defined by the
/// step's, and each size that grows becomes data. What still needs such a size as a shape stays right, but
/// makes the step be planned for every length.
class StepWriter {
 public:
  StepWriter(const Graph& decoder, const DecoderPorts& ports, bool half_cache, MaskForm mask_form)
      : decoder_(decoder),
        index_(decoder),
        ports_(ports),
        half_cache_(half_cache),
        mask_form_(mask_form),
        copy_(decoder, builder_) {}

  Result<Graph> write() && {
    add_step_inputs();
    for (std::size_t i = 0; i < ports_.roles.size(); ++i) {
      if (ports_.roles[i] == InputRole::past) add_carried(i);
    }
    copy_.add_variables();
    builder_.name_nodes("step");
    count_ = terms_.size(inputs_[step_tokens], 1);
    total_ = terms_.sum(inputs_[step_past], count_);
    for (std::size_t i = 0; i < ports_.roles.size(); ++i) {
      const ValueId input = decoder_.inputs[i].value;
      if (const ValueId given = define(ports_.roles[i], input); given != no_value)
        copy_.replace(input, terms_.cast(given, decoder_[input].type));
    }
    note_sizes();
    copy_.add_nodes([&](const Node& node) { return instead_of(node); });

    const Port& logits = decoder_.outputs[ports_.logits];
    INLAY_TRY(builder_.status());
    const Shape shape = builder_[copy_[logits.value]].shape;
    if (shape.rank() != 2 && shape.rank() != 3)
      return no_decoder("its output '", logits.name, "' is ", shape, ", and not [batch, tokens, vocabulary]");
    const ValueId last = shape.rank() == 3 && shape[1] != 1 ? last_logits(logits.value) : copy_[logits.value];
    builder_.output("logits", builder_[last].is_quantized() ? builder_.add(op::Unary{}, {last})
                                                            : terms_.cast(last, DataType::f32));
    for (const Carried& carried : carried_) {
      const ValueId present = decoder_.outputs[ports_.presents[carried.input]].value;
      builder_.output(builder_[carried.value].name, carried.update ? carried.appended : copy_[present]);
    }
    copy_.assign_variables();
    return std::move(builder_).finish();
  }

 private:
  struct Carried {
    std::size_t input;
    std::optional<CacheUpdate> update;
    ValueId value = no_value;
    ValueId appended = no_value;
  };

  void add_step_inputs() {
    // The context comes first, so that it is where the batch is measured.
    for (std::size_t i = 0; i < ports_.roles.size(); ++i) {
      if (ports_.roles[i] == InputRole::context) copy_.add_input(decoder_.inputs[i]);
    }
    const Shape tokens = copy_.shape_of(input_of(InputRole::tokens));
    batch_ = tokens[0];
    const Shape shapes[step_inputs] = {tokens, {batch_}, {1}, {1}, {1}};
    for (int i = 0; i < step_inputs; ++i)
      inputs_[i] = builder_.input(step_input_names[i], DataType::i64, shapes[i]);
  }

  ValueId input_of(InputRole role) const {
    return ports_.find(role) == no_port ? no_value : decoder_.inputs[ports_.find(role)].value;
  }

  void add_carried(std::size_t input) {
    const Port& port = decoder_.inputs[input];
    Carried& carried =
        carried_.emplace_back(Carried{input, find_cache_update(decoder_, index_, ports_, input)});
    if (!carried.update) {
      carried.value = copy_.add_input(port);
      return;
    }
    const Node& append = *carried.update->append;
    const Shape rows = with_rank(decoder_[append.inputs[1]].shape, 4);
    const Shape declared = with_rank(decoder_[append.inputs[0]].shape, 4);
    const std::int64_t heads = better_known(declared[1], rows[append.op.is<op::Concat>() ? 1 : 2]);
    const std::int64_t size = better_known(declared[3], rows[3]);
    if (!is_number(heads) || !is_number(size))
      builder_.refuse(no_decoder("it does not say what size the heads of '", port.name, "' are"));
    const bool fixed = !carried.update->grows && is_number(declared[time_axis]);
    // With one row, an importer may have counted other axes as the batch.
    const std::int64_t rows_of_cache = batch_ == 1 && is_number(declared[0]) ? declared[0] : batch_;
    const DataType type = decoder_[port.value].type;
    carried.value = builder_.input(
        std::string(cache_prefix) + port.name, half_cache_ && type == DataType::f32 ? DataType::f16 : type,
        {rows_of_cache, heads, fixed ? declared[time_axis] : builder_.dimension("step:capacity"), size});
    if (!carried.update->grows) fixed_cache_ = carried.value;
    for (const auto* values : {&carried.update->past, &carried.update->padded}) {
      for (const ValueId value : *values) copy_.replace(value, carried.value);
    }
    appends_[&append] = carried_.size() - 1;
  }

  ValueId positions() {
    return terms_.sum(terms_.reshape(inputs_[step_starts], {-1, 1}), terms_.range(count_));
  }
  /// `list` has an entry per row, and `single` is the same for all rows.
  ValueId length_as(const Shape& shape, ValueId list, ValueId single) {
    if (shape.rank() == 0 || (shape[0] == 1 && batch_ != 1))
      return terms_.reshape(single, std::vector<std::int64_t>(shape.rank(), 1));
    std::vector<std::int64_t> sizes(shape.rank(), 1);
    sizes[0] = -1;
    return terms_.reshape(list, sizes);
  }
  ValueId fill(double number, const std::vector<ValueId>& sizes) {
    return builder_.add(op::Expand{},
                        {builder_.scalar(DataType::i64, number), builder_.add(op::Concat{0}, sizes)});
  }
  ValueId width_of(const Value& mask) {
    if (is_number(mask.shape.back())) return builder_.integers({mask.shape.back()});
    return fixed_cache_ != no_value ? terms_.size(fixed_cache_, time_axis) : total_;
  }
  ValueId is_less(ValueId a, ValueId b) { return builder_.add(op::Binary{BinaryFunction::less}, {a, b}); }

  ValueId causal_mask(const Value& input) {
    const ValueId queries = builder_.add(op::Unsqueeze{}, {positions(), builder_.integers({1, 3})});
    const ValueId keys = terms_.range(width_of(input));
    if (mask_form_ == MaskForm::opposite && !is_float(input.type)) return is_less(queries, keys);
    const ValueId seen = is_less(keys, terms_.sum(queries, builder_.integers({1})));
    if (mask_form_ == MaskForm::opposite || !is_float(input.type)) return seen;
    return builder_.add(op::Where{}, {seen, builder_.scalar(input.type, 0),
                                      builder_.scalar(input.type, -std::numeric_limits<double>::infinity())});
  }

  /// `logits_to_keep` is a count, with 0 for all, unless the export took it for the indices of tokens.
  ValueId logits_to_keep(ValueId input) {
    const bool picks = std::ranges::any_of(decoder_.nodes, [&](const Node& node) {
      return node.op.is<op::Gather>() && !decoder_[node.inputs[0]].is_constant() &&
             source_of(decoder_, index_, node.inputs[1]) == input;
    });
    return scalar_like(picks ? inputs_[step_last] : builder_.integers({0}), decoder_[input]);
  }

  ValueId define(InputRole role, ValueId id) {
    const Value& input = decoder_[id];
    const ValueId starts = inputs_[step_starts];
    switch (role) {
      case InputRole::tokens: return inputs_[step_tokens];
      case InputRole::padding_mask:
        return is_less(terms_.range(width_of(input)), terms_.reshape(terms_.sum(starts, count_), {-1, 1}));
      case InputRole::causal_mask: return causal_mask(input);
      case InputRole::positions:
      case InputRole::shared_positions:
        if (input.shape.rank() == 1) return terms_.sum(inputs_[step_past], terms_.range(count_));
        if (input.shape.rank() != 3) return positions();
        // Text has the same position on each axis of a multimodal rotary embedding.
        return builder_.add(
            op::Expand{},
            {positions(), builder_.integers({std::max<std::int64_t>(input.shape[0], 1), 1, 1})});
      case InputRole::past_length: return length_as(input.shape, starts, inputs_[step_past]);
      case InputRole::total_length: return length_as(input.shape, terms_.sum(starts, count_), total_);
      case InputRole::zeros:
        if (input.shape.rank() == 2) return fill(0, {terms_.size(inputs_[step_tokens], 0), count_});
        return logits_to_keep(id);
      default: return no_value;
    }
  }

  /// Records what each named dimension that is known to the step stands for.
  void note_sizes() {
    const auto note = [&](ValueId value, int axis, ValueId size) {
      if (value != no_value && decoder_[value].shape.rank() > axis && !is_number(decoder_[value].shape[axis]))
        sizes_.emplace(decoder_[value].shape[axis], size);
    };
    for (const int axis : {0, 1})
      note(input_of(InputRole::tokens), axis, terms_.size(inputs_[step_tokens], axis));
    if (const ValueId mask = input_of(InputRole::padding_mask); mask != no_value)
      note(mask, 1, width_of(decoder_[mask]));
    for (const Carried& carried : carried_) {
      if (!carried.update || !carried.update->grows) continue;
      const Node& append = *carried.update->append;
      for (const ValueId past : carried.update->past) note(past, time_axis, inputs_[step_past]);
      note(append.outputs[0], time_axis, total_);
      // Whatever the model derives it from, it is how many tokens came before.
      if (append.op.is<op::CacheAppend>() && !decoder_[append.inputs[2]].is_constant()) {
        const ValueId starts = append.inputs[2];
        copy_.replace(starts, length_as(decoder_[starts].shape, inputs_[step_starts], inputs_[step_past]));
      }
    }
  }

  ValueId instead_of(const Node& node) {
    if (const auto append = appends_.find(&node); append != appends_.end())
      return append_in_place(node, carried_[append->second]);
    if (node.op.is<op::ShapeOf>()) return measure(node);
    if (node.op.is<op::GroupQueryAttention>()) return attend_in_place(node);
    if (node.op.is<op::Reduce>()) return reduce_input(node);
    const auto* binary = node.op.as<op::Binary>();
    return binary != nullptr && binary->function >= BinaryFunction::less ? compare_length(node) : no_value;
  }

  ValueId append_in_place(const Node& node, Carried& carried) {
    ValueId rows = copy_[node.inputs[1]];
    if (node.op.is<op::Concat>()) rows = builder_.add(op::Transpose{{0, 2, 1, 3}}, {rows});
    carried.appended = builder_.add(op::CacheAppend{}, {carried.value, rows, inputs_[step_starts]});
    in_place_[node.outputs[0]] = &carried;
    ValueId held = carried.appended;
    if (carried.update->grows)
      held =
          builder_.add(op::Slice{}, {held, builder_.integers({0}), total_, builder_.integers({time_axis})});
    return terms_.cast(held, decoder_[node.outputs[0]].type);
  }

  ValueId attend_in_place(const Node& node) {
    const auto keys = in_place_.find(node.inputs[op::attention_keys]);
    const auto values = in_place_.find(node.inputs[op::attention_values]);
    if (keys == in_place_.end() || values == in_place_.end()) return no_value;
    std::vector<ValueId> inputs = copy_.inputs_of(node);
    // This drops the flags of replaced scores: a mask that hides keys will become attributes, which skip
    // them.
    inputs.resize(op::attention_sinks + 1, no_value);
    inputs[op::attention_keys] = keys->second->appended;
    inputs[op::attention_values] = values->second->appended;
    if (keys->second->update->grows) inputs[op::attention_starts] = inputs_[step_starts];
    op::GroupQueryAttention attention = *node.op.as<op::GroupQueryAttention>();
    // An export that was traced on one token has no mask.
    attention.causal |= inputs[op::attention_starts] != no_value && inputs[op::attention_mask] == no_value;
    return builder_.add(attention, inputs);
  }

  ValueId measure(const Node& node) {
    const ValueId x = node.inputs[0];
    const Shape& shape = decoder_[x].shape;
    const auto bound = [&](std::int64_t axis) {
      return std::clamp<std::int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank());
    };
    const op::ShapeOf& span = *node.op.as<op::ShapeOf>();
    std::vector<ValueId> sizes;
    for (std::int64_t axis = bound(span.start); axis < bound(span.end); ++axis) {
      const auto known = sizes_.find(shape[static_cast<int>(axis)]);
      const auto cache = in_place_.find(x);
      const bool of_cache = cache != in_place_.end() && axis != time_axis;
      sizes.push_back(known != sizes_.end() ? known->second
                                            : terms_.size(of_cache ? cache->second->value : copy_[x], axis));
    }
    return sizes.size() == 1 ? sizes[0] : sizes.empty() ? no_value : builder_.add(op::Concat{0}, sizes);
  }

  /// The sum of a row of the padding mask is the row's length, and the highest position is the prompt's last.
  ValueId reduce_input(const Node& node) {
    ValueId x = node.inputs[0];
    while (index_.producer(x) != no_node && decoder_.nodes[index_.producer(x)].op.is<op::Cast>())
      x = decoder_.nodes[index_.producer(x)].inputs[0];
    const op::ReduceFunction function = node.op.as<op::Reduce>()->function;
    const Value& result = decoder_[node.outputs[0]];
    if (function == op::ReduceFunction::max && x == input_of(InputRole::positions) &&
        node.input(1) == no_value)
      return scalar_like(terms_.sum(inputs_[step_goal], builder_.integers({-1})), result);
    if (function != op::ReduceFunction::sum || x != input_of(InputRole::padding_mask) ||
        node.input(1) == no_value || !decoder_[node.inputs[1]].is_constant())
      return no_value;
    const std::vector<std::int64_t> axes = decoder_[node.inputs[1]].integers();
    if (axes.size() != 1 || axis_from_front(axes[0], 2) != 1) return no_value;
    return terms_.cast(length_as(result.shape, terms_.sum(inputs_[step_starts], count_), total_),
                       result.type);
  }

  ValueId scalar_like(ValueId list, const Value& like) {
    return terms_.cast(terms_.reshape(list, std::vector<std::int64_t>(like.shape.rank(), 1)), like.type);
  }

  /// A model that changes its rotary tables past some length must see the whole prompt's, and not a chunk's.
  ValueId compare_length(const Node& node) {
    const ValueId mask = input_of(InputRole::padding_mask);
    for (const int side : {0, 1}) {
      const Value& length = decoder_[node.inputs[side]];
      const Value& threshold = decoder_[node.inputs[1 - side]];
      if (mask == no_value || !threshold.is_constant() || threshold.shape.count() != 1 ||
          threshold.real() <= 2 || !length.elements || length.elements->size() != 1 ||
          length.elements->front().value != decoder_[mask].shape[1])
        continue;
      std::vector<ValueId> inputs = copy_.inputs_of(node);
      inputs[side] = scalar_like(inputs_[step_goal], length);
      return copy_.repeat(node, inputs)[0];
    }
    return no_value;
  }

  /// `value` [batch, count, ..] for the last token alone, picked before the product with the vocabulary, and
  /// before its norm, which a back end can then fuse with it.
  ValueId last_position(ValueId value, int depth = 0, bool is_multiplied = false) {
    constexpr int deepest = 8;
    const NodeId producer = depth < deepest ? index_.producer(value) : no_node;
    if (producer != no_node) {
      const Node& node = decoder_.nodes[producer];
      const bool multiplies = node.op.is<op::BlockMatMul>() ||
                              (node.op.is<op::MatMul>() && decoder_[node.inputs[1]].shape.rank() == 2);
      const auto is_per_channel = [&](ValueId other) {
        if (other == no_value) return true;
        // The weights may be a Cast or a Transpose of a constant.
        if (multiplies && other == node.inputs[1]) return true;
        return decoder_[other].is_constant() && (multiplies || decoder_[other].shape.rank() <= 1);
      };
      const auto* norm = node.op.as<op::Normalize>();
      const bool is_per_token = is_multiplied ? norm != nullptr && (norm->axis == 2 || norm->axis == -1)
                                              : multiplies || is_elementwise(node);
      if (is_per_token && value == node.outputs[0] && decoder_[node.inputs[0]].shape.rank() == 3 &&
          std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_per_channel)) {
        std::vector<ValueId> inputs = copy_.inputs_of(node);
        inputs[0] = last_position(node.inputs[0], is_multiplied ? deepest : depth + 1, multiplies);
        return copy_.repeat(node, inputs)[0];
      }
    }
    return last_row(value);
  }

  ValueId last_row(ValueId value) {
    builder_.name_nodes("last token");
    return builder_.add(op::Gather{1}, {copy_[value], inputs_[step_last]});
  }

  /// A head that quantises its input at run time is repeated on the last token, from that quantising on.
  ValueId last_logits(ValueId logits) {
    const auto quantizes = [](const Node& node) { return node.op.is<op::DynamicQuantize>(); };
    const auto head = std::find_if(decoder_.nodes.rbegin(), decoder_.nodes.rend(), quantizes);
    if (head == decoder_.nodes.rend() || decoder_[head->inputs[0]].shape.rank() != 3)
      return last_position(logits);
    GraphCopy last(decoder_, builder_);
    last.replace(head->inputs[0], last_row(head->inputs[0]));
    last.add(*head);
    std::set<ValueId> repeated(head->outputs.begin(), head->outputs.end());
    for (const Node& node : std::ranges::subrange(head.base(), decoder_.nodes.end())) {
      const bool multiplies = node.op.is<op::IntegerMatMul>();
      const auto is_at_hand = [&](ValueId input) {
        if (input == no_value || repeated.contains(input)) return true;
        const int most_axes = multiplies && input == node.inputs[1] ? 2 : 1;
        return decoder_[input].is_constant() && decoder_[input].shape.rank() <= most_axes;
      };
      if ((multiplies || is_elementwise(node)) && std::ranges::all_of(node.inputs, is_at_hand)) {
        last.add(node);
        repeated.insert(node.outputs[0]);
      }
    }
    return repeated.contains(logits) ? last[logits] : last_position(logits);
  }

  static bool is_elementwise(const Node& node) {
    return node.op.is<op::Unary>() || node.op.is<op::Binary>() || node.op.is<op::Cast>();
  }

  const Graph& decoder_;
  const GraphIndex index_;
  const DecoderPorts& ports_;
  bool half_cache_;
  MaskForm mask_form_;
  GraphBuilder builder_;
  GraphCopy copy_;
  StepTerms terms_{builder_};

  ValueId inputs_[step_inputs] = {};
  std::int64_t batch_ = 1;
  /// Lists of one: the new tokens, and those with the past.
  ValueId count_ = no_value;
  ValueId total_ = no_value;
  /// A cache that the model sees at its whole capacity, if there is one.
  ValueId fixed_cache_ = no_value;
  std::vector<Carried> carried_;
  std::map<const Node*, std::size_t> appends_;
  /// By the decoder's value for the past with the new rows.
  std::map<ValueId, const Carried*> in_place_;
  /// By the decoder's named dimension.
  std::map<std::int64_t, ValueId> sizes_;
};

}  // namespace inlay::detail
