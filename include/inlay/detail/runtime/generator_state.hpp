#pragma once

#include <memory>
#include <span>
#include <vector>

#include <inlay/detail/generate/sampler.hpp>
#include <inlay/detail/runtime/decoder_memory.hpp>
#include <inlay/generate.hpp>

namespace inlay::detail {

/// What a Generator points at. The tokens of each row are what it holds; the model catches up with them when
/// logits are needed, so a run that fails loses nothing.
class GeneratorState {
 public:
  static Result<std::unique_ptr<GeneratorState>> create(const Model& model, const GeneratorOptions& options);
  GeneratorState(Model model, Runner runner, const GeneratorOptions& options);

  const Model& model() const { return model_; }
  const ModelState& model_state() const { return runner_.model(); }
  std::int64_t max_length() const { return max_length_; }
  std::span<const PortInfo> inputs() const { return std::span(model_.inputs()).first(context_.size()); }
  std::span<const TokenId> tokens(std::size_t row) const {
    return row < rows_.size() ? rows_[row].tokens : std::span<const TokenId>();
  }
  Sampler& sampler() { return sampler_; }

  Status set_input(std::string_view name, const AnyView& tensor);
  Status append(std::span<const TokenId> tokens, std::size_t row);
  Status rewind(std::int64_t length, std::size_t row);
  Result<std::span<const float>> logits(std::size_t row, const RunOptions& options);
  Result<TokenId> next(std::size_t row, const RunOptions& options);
  Result<std::vector<std::vector<TokenId>>> generate(const GenerateOptions& options);

 private:
  struct Row {
    std::vector<TokenId> tokens;
    /// How many of them the model has seen. With states, 0 also means that those are yet to be reset.
    std::int64_t seen = 0;
    /// Where the last prompt ended, for a model that reads each token by the length of its whole prompt.
    std::int64_t goal = 0;
    /// Set only if it has seen them all.
    bool has_logits = false;
    /// In the runner's output until another step needs that, and then in `set_aside`.
    std::span<const float> logits;
    std::vector<float> set_aside;
    /// Stands in for the logits if they are empty. Negative if they allow no choice.
    TokenId likeliest = -1;

    std::int64_t length() const { return std::ssize(tokens); }
    std::int64_t pending() const { return length() - seen; }
  };

  Status check_row(std::size_t row) const;
  Status check_room(std::size_t row, std::int64_t more) const;
  Status check_ready(std::size_t row) const;
  Status reserve(std::int64_t length);
  /// Has the model see the last token of a row again, if its logits are gone.
  void step_back(Row& row) const;
  std::int64_t chunk_for(const Row& row) const;
  /// What a step reads back from the model.
  enum class Wanted : std::uint8_t { logits, likeliest };
  Wanted wanted_to_choose() const;
  Status catch_up(std::size_t row, Wanted wanted, const RunOptions& options);
  Result<TokenId> choose(std::size_t row, const RunOptions& options);
  bool can_step_together(std::span<const std::size_t> rows) const;
  Status step_together(std::span<const std::size_t> rows, const RunOptions& options);
  /// Runs the step graph on `tokens_`, `starts_` and `scalars_`.
  Status step(std::size_t row, std::int64_t count, Wanted wanted, const RunOptions& options);
  /// Gives `row` the result at `place` among the `rows` of the last step.
  Status take_result(Row& row, std::size_t place, std::int64_t rows, Wanted wanted);

  Model model_;
  Runner owner_;
  RunnerState& runner_;
  DecoderMemory memory_;
  Sampler sampler_;
  std::vector<Row> rows_;
  std::int64_t max_length_;
  std::int64_t least_capacity_;

  /// Those of the model's input of tokens, and of its logits; unknown where they are open.
  Shape token_shape_;
  std::int64_t vocabulary_;
  /// Whether rows of different lengths can take a step together, and whether a chunk may end in padding.
  bool is_ragged_ = false;
  bool can_pad_ = false;
  /// Whether it quantises activations by their range, which the rows of a step would share.
  bool mixes_rows_ = false;
  /// Whether its rotary embedding changes with the length, as LongRoPE does.
  bool reads_goal_ = false;
  /// The output with the likeliest tokens, or `no_port`.
  std::size_t likeliest_port_;

  std::vector<AnyTensor> context_;
  /// With the row, names the context that the hoisted nodes last saw.
  std::uint64_t context_version_ = 0;
  std::vector<TokenId> tokens_;
  std::vector<std::int64_t> starts_;
  /// By StepInput, for those that are one number.
  std::int64_t scalars_[step_inputs] = {};
};

}  // namespace inlay::detail
