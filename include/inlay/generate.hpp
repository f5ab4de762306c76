#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/inlay.hpp>

namespace inlay {

namespace detail {
class GeneratorState;
}

using TokenId = std::int64_t;

/// How the next token is chosen from the logits. By default it is the likeliest.
struct Sampling {
  /// Above zero, the token is drawn at random from the softmax of logits / temperature.
  float temperature = 0;
  /// Above zero, only this many of the likeliest tokens can be drawn.
  std::int64_t top_k = 0;
  /// Of those, only the fewest whose probabilities add up to this share can be drawn.
  float top_p = 1;
  /// A draw depends only on the seed, the row and the token's position.
  std::uint64_t seed = 0;
};

/// What a generator is made with.
struct GeneratorOptions {
  /// How many sequences, called rows, advance together.
  std::size_t batch = 1;
  /// The most tokens that a row may hold. 0 means as many as the model has positions for.
  std::int64_t max_length = 0;
  /// The tokens to make room for at once. Past them the cache doubles, which copies it.
  std::int64_t capacity = 0;
};

/// When Generator::generate ends, and who hears of its tokens.
struct GenerateOptions {
  /// The most new tokens for each row.
  std::int64_t count = 0;
  /// A row ends with the first of these that it makes.
  std::vector<TokenId> stop_tokens;
  /// Called with each new token as it is made. Returning false ends that row.
  std::function<bool(TokenId token, std::size_t row)> on_token;
  /// For each run of the model: a stop token, a deadline, a step observer.
  RunOptions run;
};

/// Makes tokens with a decoder, and keeps its cache. Use it from one thread at a time. It keeps its model
/// alive. A call that fails, or is stopped, leaves the tokens and the cache fit to carry on from.
class Generator {
 public:
  /// Loads a model with the option `generation.enabled`, and makes a generator for it.
  static Result<Generator> load(const Runtime& runtime, const std::string& path,
                                std::string_view json_options = {}, const GeneratorOptions& options = {});
  /// For a model that was loaded with `generation.enabled`. Its generators share its weights.
  static Result<Generator> create(const Model& model, const GeneratorOptions& options = {});

  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  const Model& model() const;
  /// The most tokens that a row may hold.
  std::int64_t max_length() const;
  Status set_sampling(const Sampling& sampling);

  /// The inputs that `set_input` must give before the first token, such as an encoder's output.
  std::span<const PortInfo> inputs() const;
  /// Copies one of those, and empties every row. What depends on these inputs alone is computed once.
  Status set_input(std::string_view name, const AnyView& tensor);

  /// Adds a prompt, or the next turn, to a row; all of it, or nothing. The model runs when logits are needed.
  Status append(std::span<const TokenId> tokens, std::size_t row = 0);
  /// All that a row holds. Valid until the row changes.
  std::span<const TokenId> tokens(std::size_t row = 0) const;
  /// Keeps the first `length` tokens of a row.
  Status rewind(std::int64_t length, std::size_t row = 0);

  /// The scores of a row's next token, for choosing it yourself. Valid until the next call.
  Result<std::span<const float>> logits(std::size_t row = 0, const RunOptions& options = {});
  /// Chooses a row's next token, and appends it. Once warm, it allocates nothing unless the cache must grow.
  Result<TokenId> next(std::size_t row = 0, const RunOptions& options = {});
  /// Extends all rows together, and gives the new tokens of each. After a failure, `tokens` has those made.
  Result<std::vector<std::vector<TokenId>>> generate(const GenerateOptions& options);

 private:
  explicit Generator(std::unique_ptr<detail::GeneratorState> state);

  std::unique_ptr<detail::GeneratorState> state_;
};

}  // namespace inlay
