#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <charconv>
#include <limits>

#include <inlay/detail/runtime/generator_state.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// The most tokens that one step takes. It bounds the arena, and a device needs more to be kept busy.
inline constexpr std::int64_t longest_host_chunk = 256;
inline constexpr std::int64_t longest_device_chunk = 512;
/// Computing this many tokens for nothing costs about as much as another pass over the weights.
inline constexpr std::int64_t most_padding = 16;

inline std::int64_t positions_of(const ModelInfo& info) {
  std::int64_t length = std::numeric_limits<std::int32_t>::max();
  for (const auto& [key, value] : info.metadata) {
    if (key == max_length_key) std::from_chars(value.data(), value.data() + value.size(), length);
  }
  return length;
}

inline std::size_t likeliest_port_of(const Model& model) {
  const std::vector<PortInfo>& ports = model.outputs();
  const bool has_it =
      !ports.empty() && ports.back().name == likeliest_name && ports.back().type == DataType::i64;
  return has_it ? ports.size() - 1 : no_port;
}

/// The first of `count` numbers that no generator has had. Executions pass from one generator to the next.
inline std::uint64_t new_versions(std::uint64_t count) {
  static std::atomic<std::uint64_t> next = 1;
  return next.fetch_add(count);
}

INLAY_INLINE Result<std::unique_ptr<GeneratorState>> GeneratorState::create(const Model& model,
                                                                            const GeneratorOptions& options) {
  constexpr std::size_t most_rows = 1 << 16;
  INLAY_ASSIGN(Runner runner, model.runner());
  if (!RunnerState::of(runner).model().options().generation) {
    return fail(
        ErrorCode::invalid_argument,
        "the model was not loaded for generation; use Generator::load, or the option generation.enabled");
  }
  if (options.batch == 0 || options.batch > most_rows)
    return fail(ErrorCode::invalid_argument, "a batch has from 1 to ", most_rows, " rows, not ",
                options.batch);
  if (options.max_length < 0 || options.capacity < 0)
    return fail(ErrorCode::invalid_argument, "max_length and capacity cannot be negative");
  const Graph& graph = RunnerState::of(runner).execution().compilation.graph();
  // A stored model may have been damaged.
  const std::size_t first = context_inputs_of(graph);
  const std::size_t results = likeliest_port_of(model) != no_port ? 2 : 1;
  if (model.outputs().size() < results ||
      first + step_inputs + model.outputs().size() - results != model.inputs().size() ||
      model.inputs()[first].shape.rank() != 2 || model.outputs()[0].type != DataType::f32 ||
      model.outputs()[0].shape.rank() < 2)
    return fail(ErrorCode::invalid_model, "the prepared model lacks the ports of a decoder's step");
  if (const std::int64_t rows = model.inputs()[first].shape[0]; is_number(rows) && rows != 1)
    return fail(ErrorCode::unsupported, "the decoder was exported for exactly ", rows, " rows");
  auto generator = std::make_unique<GeneratorState>(model, std::move(runner), options);
  if (generator->memory_.has_variables() && options.batch != 1)
    return fail(ErrorCode::unsupported, "a model that keeps its state in variables takes one row");
  if (options.capacity != 0) INLAY_TRY(generator->reserve(1));
  return generator;
}

INLAY_INLINE GeneratorState::GeneratorState(Model model, Runner runner, const GeneratorOptions& options)
    : model_(std::move(model)),
      owner_(std::move(runner)),
      runner_(RunnerState::of(owner_)),
      memory_(runner_, options.batch),
      rows_(options.batch),
      max_length_(positions_of(model_.info())),
      least_capacity_(options.capacity != 0 ? options.capacity : longest_host_chunk),
      vocabulary_(model_.outputs()[0].shape.back()),
      likeliest_port_(likeliest_port_of(model_)),
      starts_(options.batch) {
  if (options.max_length != 0) max_length_ = std::min(max_length_, options.max_length);
  const Graph& graph = runner_.execution().compilation.graph();
  const GraphIndex index(graph);
  context_.resize(context_inputs_of(graph));
  const auto is_read = [&](StepInput input) {
    return !index.readers(graph.inputs[context_.size() + input].value).empty();
  };
  token_shape_ = model_.inputs()[context_.size()].shape;
  mixes_rows_ =
      std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.is<op::DynamicQuantize>(); });
  reads_goal_ = is_read(step_goal);
  is_ragged_ = !is_read(step_past) && !reads_goal_;
  can_pad_ = is_read(step_last) && !memory_.has_states();
}

INLAY_INLINE Status GeneratorState::check_row(std::size_t row) const {
  if (row < rows_.size()) return {};
  return fail(ErrorCode::invalid_argument, "there is no row ", row, " in a batch of ", rows_.size());
}

INLAY_INLINE Status GeneratorState::check_room(std::size_t row, std::int64_t more) const {
  INLAY_TRY(check_row(row));
  if (more <= max_length_ - rows_[row].length()) return {};
  return fail(ErrorCode::limit_exceeded, "the context is full: it holds ", rows_[row].length(),
              " of at most ", max_length_, " tokens, and cannot take ", more, " more");
}

INLAY_INLINE Status GeneratorState::check_ready(std::size_t row) const {
  INLAY_TRY(check_row(row));
  if (rows_[row].tokens.empty())
    return fail(ErrorCode::invalid_argument, "there is nothing to continue: append at least one token first");
  for (std::size_t i = 0; i < context_.size(); ++i) {
    if (context_[i].data() != nullptr) continue;
    const PortInfo& port = model_.inputs()[i];
    return fail(ErrorCode::invalid_argument, "input '", port.name, "' (", port.type, port.shape,
                ") was not given");
  }
  return {};
}

INLAY_INLINE Status GeneratorState::set_input(std::string_view name, const AnyView& tensor) {
  const std::size_t input = find_port(model_.inputs(), name);
  if (input >= context_.size()) {
    const std::vector<std::string> names = port_names({inputs().begin(), inputs().end()});
    return fail(ErrorCode::invalid_argument, "the generator takes no input '", name, "'; it takes ",
                names.empty() ? "only tokens" : quoted_list(names));
  }
  const PortInfo& port = model_.inputs()[input];
  const Binding& binding = runner_.bindings().inputs[input];
  const bool per_row = port.shape.rank() != 0 && !is_number(port.shape[0]);
  if (tensor.type != port.type || !byte_size(tensor.type, tensor.shape) || !fits(port.shape, tensor.shape) ||
      (per_row && tensor.shape[0] != std::ssize(rows_))) {
    return refuse(binding, ErrorCode::invalid_argument, "is ", port.type, port.shape, " for a batch of ",
                  rows_.size(), ", but was given ", tensor.type, tensor.shape);
  }
  INLAY_TRY(check_pointer(binding, tensor));
  INLAY_ASSIGN(context_[input], AnyTensor::copy_of(tensor, model_state().options().allocators.activations));
  context_version_ = new_versions(rows_.size() + 1);
  for (std::size_t row = 0; row < rows_.size(); ++row) INLAY_TRY(rewind(0, row));
  return {};
}

INLAY_INLINE Status GeneratorState::append(std::span<const TokenId> tokens, std::size_t row) {
  INLAY_TRY(check_room(row, std::ssize(tokens)));
  for (const TokenId token : tokens) {
    if (token >= 0 && (token < vocabulary_ || !is_number(vocabulary_))) continue;
    return fail(ErrorCode::invalid_argument, "there is no token ", token, " in the model's vocabulary",
                is_number(vocabulary_) ? text(" of ", vocabulary_) : "");
  }
  // They may be the row's own.
  const std::vector<TokenId> copy(tokens.begin(), tokens.end());
  rows_[row].tokens.insert(rows_[row].tokens.end(), copy.begin(), copy.end());
  rows_[row].has_logits &= tokens.empty();
  return {};
}

INLAY_INLINE Status GeneratorState::rewind(std::int64_t length, std::size_t row) {
  INLAY_TRY(check_row(row));
  Row& rewound = rows_[row];
  if (length < 0 || length > rewound.length())
    return fail(ErrorCode::invalid_argument, "a row of ", rewound.length(), " tokens cannot be rewound to ",
                length);
  rewound.has_logits &= length == rewound.length();
  rewound.tokens.resize(static_cast<std::size_t>(length));
  if (length < rewound.seen) rewound.seen = memory_.has_states() ? 0 : length;
  // The keys that are left may have been turned for a longer context.
  if (length < rewound.goal) rewound.seen = rewound.goal = 0;
  return {};
}

INLAY_INLINE Status GeneratorState::reserve(std::int64_t length) {
  if (length <= memory_.capacity()) return {};
  std::int64_t kept = 0;
  for (const Row& row : rows_) kept = std::max(kept, row.seen);
  const std::int64_t roomy =
      std::min(std::max({length, least_capacity_, 2 * memory_.capacity()}), max_length_);
  Status grown = memory_.grow(roomy, kept);
  if (!grown && roomy > std::max(length, least_capacity_)) grown = memory_.grow(length, kept);
  INLAY_TRY(grown);
  for (Row& row : rows_) row.tokens.reserve(static_cast<std::size_t>(memory_.capacity() + 1));
  return {};
}

INLAY_INLINE void GeneratorState::step_back(Row& row) const {
  if (!row.has_logits && row.pending() == 0) row.seen = memory_.has_states() ? 0 : row.seen - 1;
}

/// A power of two, so that a few plans serve all prompts.
INLAY_INLINE std::int64_t GeneratorState::chunk_for(const Row& row) const {
  if (is_number(token_shape_[1])) return token_shape_[1];
  const bool on_host = runner_.execution().compilation.main_space == host_space;
  const std::int64_t pending = std::min(row.pending(), on_host ? longest_host_chunk : longest_device_chunk);
  const auto padded = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(pending)));
  const bool pads = can_pad_ && padded - pending <= std::max(most_padding, pending / 8) &&
                    row.seen + padded <= std::min(max_length_, memory_.capacity());
  return pads || padded == pending ? padded : padded / 2;
}

INLAY_INLINE GeneratorState::Wanted GeneratorState::wanted_to_choose() const {
  return likeliest_port_ != no_port && sampler_.is_greedy() ? Wanted::likeliest : Wanted::logits;
}

INLAY_INLINE Status GeneratorState::step(std::size_t row, std::int64_t count, Wanted wanted,
                                         const RunOptions& options) {
  for (Row& other : rows_) {
    if (!other.has_logits || other.logits.data() == other.set_aside.data()) continue;
    other.set_aside.assign(other.logits.begin(), other.logits.end());
    other.logits = other.set_aside;
  }
  Bindings& bindings = runner_.bindings();
  const std::int64_t rows = row == all_rows ? std::ssize(rows_) : 1;
  for (std::size_t i = 0; i < context_.size(); ++i) {
    const TensorRef whole{context_[i].type(), context_[i].shape(), host_space, {context_[i].data()}};
    const Shape& declared = model_.inputs()[i].shape;
    const bool per_row = declared.rank() != 0 && !is_number(declared[0]);
    INLAY_TRY(bindings.lend_input(i, per_row ? row_of(whole, row, rows_.size()) : whole));
  }
  for (int input = 0; input < step_inputs; ++input) {
    TensorRef tensor{DataType::i64, {1}, host_space, {&scalars_[input]}};
    if (input == step_tokens) tensor = {DataType::i64, {rows, count}, host_space, {tokens_.data()}};
    if (input == step_starts) tensor = {DataType::i64, {rows}, host_space, {starts_.data()}};
    INLAY_TRY(bindings.lend_input(context_.size() + input, tensor));
  }
  INLAY_TRY(memory_.bind(row));
  runner_.steady_version = context_.empty() ? 0 : context_version_ + (row == all_rows ? rows_.size() : row);
  if (likeliest_port_ != no_port) {
    bindings.leave_on_device(0, wanted != Wanted::logits);
    bindings.leave_on_device(likeliest_port_, wanted != Wanted::likeliest);
  }
  return owner_.run(options);
}

INLAY_INLINE Status GeneratorState::take_result(Row& row, std::size_t place, std::int64_t rows,
                                                Wanted wanted) {
  Bindings& bindings = runner_.bindings();
  if (wanted == Wanted::likeliest) {
    INLAY_ASSIGN(const AnyView tokens, bindings.output(likeliest_port_));
    row.likeliest = tokens.shape.count() == rows ? tokens.as<std::int64_t>().data()[place] : -1;
    row.logits = {};
    return {};
  }
  INLAY_ASSIGN(const AnyView logits, bindings.output(0));
  if (logits.shape.count() == 0 || logits.shape.count() != rows * logits.shape.back())
    return fail(ErrorCode::invalid_model, "the model gave logits of the shape ", logits.shape,
                " for one token");
  const auto width = static_cast<std::size_t>(logits.shape.back());
  row.logits = {logits.as<float>().data() + place * width, width};
  return {};
}

INLAY_INLINE Status GeneratorState::catch_up(std::size_t index, Wanted wanted, const RunOptions& options) {
  Row& row = rows_[index];
  row.has_logits &= wanted == Wanted::likeliest || !row.logits.empty();
  if (row.has_logits) return {};
  step_back(row);
  INLAY_TRY(
      reserve(std::min(row.length() + (is_number(token_shape_[1]) ? token_shape_[1] - 1 : 0), max_length_)));
  if (row.seen == 0) INLAY_TRY(memory_.reset(index));
  if (reads_goal_ && row.pending() > 1) row.goal = row.length();
  while (row.pending() != 0) {
    const std::int64_t count = chunk_for(row);
    const std::int64_t real = std::min(count, row.pending());
    if (count < 1 || (real < count && !can_pad_))
      return fail(ErrorCode::unsupported, "the decoder was exported to take exactly ", count,
                  " tokens at a time");
    tokens_.assign(row.tokens.begin() + row.seen, row.tokens.begin() + row.seen + real);
    tokens_.resize(static_cast<std::size_t>(count), row.tokens.back());
    starts_[0] = scalars_[step_past] = row.seen;
    scalars_[step_goal] = row.length();
    scalars_[step_last] = real - 1;
    INLAY_TRY(step(index, count, wanted, options));
    INLAY_TRY(take_result(row, 0, 1, wanted));
    // Until its states are whole again, the row counts as not begun.
    const std::int64_t seen = std::exchange(row.seen, 0) + real;
    INLAY_TRY(memory_.advance(index));
    row.seen = seen;
  }
  row.has_logits = true;
  return {};
}

/// The other rows ride along, and write only past what they have seen.
INLAY_INLINE bool GeneratorState::can_step_together(std::span<const std::size_t> rows) const {
  if (rows.size() < 2 || memory_.has_states() || mixes_rows_ || is_number(token_shape_[0]) ||
      token_shape_[1] > 1)
    return false;
  const std::int64_t seen = rows_[rows[0]].seen;
  const auto is_level = [&](std::size_t row) { return rows_[row].seen == seen; };
  return (is_ragged_ || std::all_of(rows.begin(), rows.end(), is_level)) &&
         std::all_of(rows_.begin(), rows_.end(),
                     [&](const Row& row) { return is_ragged_ ? row.seen < max_length_ : row.seen <= seen; });
}

INLAY_INLINE Status GeneratorState::step_together(std::span<const std::size_t> rows,
                                                  const RunOptions& options) {
  scalars_[step_past] = rows_[rows[0]].seen;
  scalars_[step_goal] = scalars_[step_past] + 1;
  scalars_[step_last] = 0;
  tokens_.assign(rows_.size(), 0);
  for (const std::size_t row : rows) tokens_[row] = rows_[row].tokens.back();
  for (std::size_t row = 0; row < rows_.size(); ++row)
    starts_[row] = is_ragged_ ? rows_[row].seen : scalars_[step_past];
  INLAY_TRY(reserve(*std::max_element(starts_.begin(), starts_.end()) + 1));
  const Wanted wanted = wanted_to_choose();
  INLAY_TRY(step(all_rows, 1, wanted, options));
  for (const std::size_t index : rows) {
    Row& row = rows_[index];
    INLAY_TRY(take_result(row, index, std::ssize(rows_), wanted));
    row.seen = row.length();
    row.has_logits = true;
  }
  return {};
}

INLAY_INLINE Result<std::span<const float>> GeneratorState::logits(std::size_t row,
                                                                   const RunOptions& options) {
  INLAY_TRY(check_ready(row));
  INLAY_TRY(catch_up(row, Wanted::logits, options));
  return rows_[row].logits;
}

INLAY_INLINE Result<TokenId> GeneratorState::choose(std::size_t index, const RunOptions& options) {
  INLAY_TRY(check_ready(index));
  INLAY_TRY(catch_up(index, wanted_to_choose(), options));
  const Row& row = rows_[index];
  if (row.logits.empty() && row.likeliest >= 0) return row.likeliest;
  // Where the device found no choice, the sampler says why.
  INLAY_TRY(catch_up(index, Wanted::logits, options));
  return sampler_.choose(row.logits, index, row.length());
}

INLAY_INLINE Result<TokenId> GeneratorState::next(std::size_t row, const RunOptions& options) {
  INLAY_TRY(check_room(row, 1));
  INLAY_TRY(StopSignal{options}.check());
  INLAY_ASSIGN(const TokenId token, choose(row, options));
  rows_[row].tokens.push_back(token);
  rows_[row].has_logits = false;
  return token;
}

INLAY_INLINE Result<std::vector<std::vector<TokenId>>> GeneratorState::generate(
    const GenerateOptions& options) {
  if (options.count < 0) return fail(ErrorCode::invalid_argument, "cannot make ", options.count, " tokens");
  std::vector<std::vector<TokenId>> made(rows_.size());
  std::vector<std::size_t> going;
  std::vector<std::size_t> single;
  single.reserve(rows_.size());
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    INLAY_TRY(check_ready(row));
    going.push_back(row);
    made[row].reserve(static_cast<std::size_t>(std::min<std::int64_t>(options.count, 1 << 16)));
  }
  for (std::int64_t turn = 0; turn < options.count && !going.empty(); ++turn) {
    // Prompts run row by row, so that no row computes another's padding.
    single.clear();
    for (const std::size_t row : going) {
      INLAY_TRY(check_room(row, 1));
      if (rows_[row].pending() == 1) single.push_back(row);
    }
    if (can_step_together(single)) INLAY_TRY(step_together(single, options.run));
    std::size_t kept = 0;
    for (const std::size_t row : going) {
      INLAY_ASSIGN(const TokenId token, next(row, options.run));
      made[row].push_back(token);
      const bool wanted = !options.on_token || options.on_token(token, row);
      if (wanted && std::count(options.stop_tokens.begin(), options.stop_tokens.end(), token) == 0)
        going[kept++] = row;
    }
    going.resize(kept);
  }
  return made;
}

}  // namespace inlay::detail
