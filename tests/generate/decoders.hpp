#pragma once

#include <string>
#include <vector>

#include <inlay/generate.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/memory/fixtures.hpp"

namespace inlay::test {

using Tokens = std::vector<TokenId>;

/// The ways in which exporters write a cache.
enum class Spelling : std::uint8_t {
  appended,  ///< Padded and written at a position that the padding mask gives.
  joined,    ///< Concatenated, with positions and a mask from the shapes.
  buffer,    ///< Of a fixed size, with the positions and the mask as inputs.
};

struct DecoderForm {
  const char* name = "";
  Spelling spelling = Spelling::appended;
  std::int64_t window = 0;
  /// Adds a bias by distance to the mask.
  bool biased = false;
  /// Carries the sum of all embeddings so far, as a recurrent layer would.
  bool recurrent = false;
  /// Attends to an encoder's output too.
  bool crossed = false;
  /// Above zero, embeds tokens in another way once a run reaches this position, as LongRoPE does.
  std::int64_t long_from = 0;
};

inline constexpr DecoderForm decoder_forms[] = {
    {"appended"},
    {"appended with a window", Spelling::appended, 5},
    {"joined", Spelling::joined},
    {"joined with a window", Spelling::joined, 37},
    {"joined with a bias", Spelling::joined, 0, true},
    {"buffer", Spelling::buffer},
    {"recurrent", Spelling::appended, 0, false, true},
    {"crossed", Spelling::joined, 0, false, false, true},
};

/// One layer with four query heads over two key heads, and a table of positions.
class SmallDecoder : Case {
 public:
  static constexpr std::int64_t vocabulary = 50;
  static constexpr std::int64_t positions = 400;
  static constexpr std::int64_t width = 32;

  explicit SmallDecoder(const DecoderForm& form) : form_(form) {
    const ValueId ids = input("input_ids", DataType::i64, {batch_, dimension("tokens")});
    const std::int64_t held = form.spelling == Spelling::buffer ? positions : dimension("past");
    const ValueId pasts[] = {input("past_key_values.0.key", DataType::f32, {batch_, 2, held, 8}),
                             input("past_key_values.0.value", DataType::f32, {batch_, 2, held, 8})};
    const ValueId count = size(ids, 1);
    ValueId starts = no_value;
    ValueId places = no_value;
    ValueId mask = no_value;
    ValueId room = no_value;
    if (form.spelling == Spelling::appended) {
      const ValueId ones = input("attention_mask", DataType::i64, {batch_, dimension("total")});
      starts = apply(BinaryFunction::sub,
                     add(op::Reduce{op::ReduceFunction::sum, false}, {ones, integers({1})}), count);
      places = input("position_ids", DataType::i64, {batch_, dimension("tokens")});
      room = add(op::Concat{0}, {integers({0, 0, 0, 0, 0, 0}), count, integers({0})});
    } else if (form.spelling == Spelling::buffer) {
      places = input("input_pos", DataType::i64, {dimension("tokens")});
      starts = add(op::Slice{}, {places, integers({0}), integers({1})});
      mask = input("mask", DataType::f32, {batch_, 1, dimension("tokens"), positions});
    } else {
      const ValueId total = apply(BinaryFunction::add, size(pasts[0], 2), count);
      places = range(size(pasts[0], 2), total);
      mask = mask_of(apply(BinaryFunction::sub, add(op::Unsqueeze{}, {places, integers({1})}),
                           range(integers({0}), total)));
    }
    ValueId x = apply(BinaryFunction::add, add(op::Gather{}, {random_constant({vocabulary, width}), ids}),
                      add(op::Gather{}, {random_constant({positions, width}), places}));
    if (form.long_from != 0) {
      const ValueId highest = add(op::Reduce{op::ReduceFunction::max, false}, {places});
      const ValueId limit = scalar(DataType::i64, static_cast<double>(form.long_from));
      x = add(op::Where{},
              {apply(BinaryFunction::less, highest, limit), x, apply(BinaryFunction::add, x, x)});
    }
    std::vector<std::pair<std::string, ValueId>> presents;
    for (const ValueId past : pasts) {
      const ValueId rows = heads(x, 2);
      presents.emplace_back(
          past == pasts[0] ? "present.0.key" : "present.0.value",
          starts == no_value ? add(op::Concat{2}, {past, add(op::Transpose{{0, 2, 1, 3}}, {rows})})
                             : add(op::CacheAppend{},
                                   {room == no_value ? past : add(op::Pad{}, {past, room}), rows, starts}));
    }
    const bool masked = mask != no_value;
    const op::GroupQueryAttention attention{
        .scale = 0.3F, .causal = !masked, .window = masked ? 0 : form.window};
    x = merged(x, add(attention, {heads(x, 4), presents[0].second, presents[1].second,
                                  masked ? no_value : starts, mask}));
    if (form.crossed) {
      const ValueId encoded =
          input("encoder_hidden_states", DataType::f32, {batch_, dimension("frames"), width});
      const ValueId queries = heads(x, 4);
      name_nodes("cross keys");
      const ValueId keys = heads(encoded, 4);
      name_nodes("");
      x = merged(x, add(op::Attention{0.3F}, {queries, keys, heads(encoded, 4)}));
    }
    if (form.recurrent) {
      const ValueId sums = apply(BinaryFunction::add, add(op::CumSum{}, {x, integers({1})}),
                                 input("past.0.sum", DataType::f32, {batch_, 1, width}));
      presents.emplace_back("present.0.sum",
                            add(op::Slice{}, {sums, integers({-1}), integers({positions}), integers({1})}));
      x = apply(BinaryFunction::add, x, add(op::Normalize{}, {sums}));
    }
    name_nodes("head");
    output("logits", add(op::MatMul{}, {x, random_constant({width, vocabulary})}));
    for (const auto& [name, value] : presents) output(name, value);
  }

  using Case::built;

  Model load(const std::string& backend, std::string_view json = {}) const {
    Options options = only_on(backend, json);
    options.generation = true;
    return checked(shared_runtime().load(built(), options));
  }

  /// What the encoder gave for a row.
  static AnyTensor encoded(std::size_t row) { return random_tensor(DataType::f32, {1, 7, width}, 100 + row); }

  Generator generator(const Model& model, const GeneratorOptions& options = {}) const {
    Generator made = checked(Generator::create(model, options));
    std::vector<double> all;
    for (std::size_t row = 0; row < options.batch; ++row) {
      for (const double element : elements_of(encoded(row))) all.push_back(element);
    }
    const Shape shape{static_cast<std::int64_t>(options.batch), 7, width};
    if (form_.crossed) require(made.set_input("encoder_hidden_states", floats(shape, all)));
    return made;
  }

  /// The logits after each token, from one plain run of the graph as it is written, with no past.
  std::vector<double> all_logits(const Tokens& tokens, std::size_t row = 0) const {
    const std::int64_t count = std::ssize(tokens);
    std::vector<double> places;
    std::vector<double> mask;
    for (std::int64_t i = 0; i < count; ++i) {
      places.push_back(static_cast<double>(i));
      for (std::int64_t key = 0; key < positions; ++key) mask.push_back(key <= i ? 0 : -1e30);
    }
    const Model model =
        checked(shared_runtime().load(built(), only_on("reference", R"({"rewrite": false})")));
    std::vector<AnyTensor> held;
    std::vector<NamedInput> inputs;
    for (const PortInfo& port : model.inputs()) {
      Shape empty = port.shape;
      for (std::int64_t& dim : empty) dim = is_number(dim) ? dim : &dim == empty.begin() ? 1 : 0;
      held.push_back(port.name == "input_ids"
                         ? tensor_of(port.type, {1, count}, {tokens.begin(), tokens.end()})
                     : port.name == "attention_mask" ? random_tensor(port.type, {1, count}, 0, 1, 1)
                     : port.name == "position_ids"   ? tensor_of(port.type, {1, count}, places)
                     : port.name == "input_pos"      ? tensor_of(port.type, {count}, places)
                     : port.name == "mask"           ? floats({1, 1, count, positions}, mask)
                     : port.name.starts_with("past") ? random_tensor(port.type, empty, 0, 0, 0)
                                                     : encoded(row));
      inputs.push_back({port.name, held.back()});
    }
    return elements_of(checked(model.run(inputs))[0]);
  }

 private:
  ValueId apply(BinaryFunction function, ValueId a, ValueId b) { return add(op::Binary{function}, {a, b}); }
  ValueId size(ValueId x, std::int64_t axis) { return add(op::ShapeOf{axis, axis + 1}, {x}); }
  ValueId range(ValueId start, ValueId end) {
    return add(op::Range{}, {start, end, scalar(DataType::i64, 1)});
  }
  ValueId heads(ValueId x, std::int64_t count) {
    return add(op::Reshape{}, {add(op::MatMul{}, {x, random_constant({width, count * 8}, -0.4, 0.4)}),
                               integers({0, 0, count, 8})});
  }
  ValueId merged(ValueId x, ValueId attended) {
    return apply(BinaryFunction::add, x, add(op::Reshape{}, {attended, integers({0, 0, width})}));
  }

  ValueId mask_of(ValueId distances) {
    const ValueId hidden = scalar(DataType::f32, -3e38);
    ValueId mask = scalar(DataType::f32, 0);
    if (form_.biased)
      mask =
          apply(BinaryFunction::mul, add(op::Cast{DataType::f32}, {distances}), scalar(DataType::f32, -0.1));
    if (form_.window != 0) {
      const ValueId window = scalar(DataType::i64, static_cast<double>(form_.window));
      mask = add(op::Where{}, {apply(BinaryFunction::less, distances, window), mask, hidden});
    }
    return add(op::Where{}, {apply(BinaryFunction::less, distances, scalar(DataType::i64, 0)), hidden, mask});
  }

  DecoderForm form_;
  std::int64_t batch_ = dimension("batch");
};

inline Tokens some_tokens(std::int64_t count, unsigned seed = 1) {
  const std::vector<double> ids =
      elements_of(random_tensor(DataType::i64, {count}, seed, 0, SmallDecoder::vocabulary - 1));
  return {ids.begin(), ids.end()};
}

}  // namespace inlay::test
