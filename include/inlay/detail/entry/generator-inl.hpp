#pragma once

#include <inlay/detail/runtime/generator_state.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/generate.hpp>

namespace inlay {

namespace detail {

template <class Work>
auto generator_call(const ModelState& model, const Work& work) {
  const ActivityFrame frame(model.subject());
  using Outcome = decltype(work());
  return guarded([&]() -> Outcome {
    Outcome outcome = work();
    return outcome ? std::move(outcome) : Outcome(model.named(outcome.error()));
  });
}

}  // namespace detail

INLAY_INLINE Generator::Generator(std::unique_ptr<detail::GeneratorState> state) : state_(std::move(state)) {}
INLAY_INLINE Generator::Generator(Generator&&) noexcept = default;
INLAY_INLINE Generator& Generator::operator=(Generator&&) noexcept = default;
INLAY_INLINE Generator::~Generator() = default;

INLAY_INLINE Result<Generator> Generator::load(const Runtime& runtime, const std::string& path,
                                               std::string_view json_options,
                                               const GeneratorOptions& options) {
  INLAY_ASSIGN(Options merged, runtime.options().with(json_options));
  merged.generation = true;
  INLAY_ASSIGN(const Model model, runtime.load(path, merged));
  return create(model, options);
}

INLAY_INLINE Result<Generator> Generator::create(const Model& model, const GeneratorOptions& options) {
  return detail::guarded([&]() -> Result<Generator> {
    INLAY_ASSIGN(auto state, detail::GeneratorState::create(model, options));
    return Generator(std::move(state));
  });
}

INLAY_INLINE const Model& Generator::model() const { return state_->model(); }
INLAY_INLINE std::int64_t Generator::max_length() const { return state_->max_length(); }
INLAY_INLINE std::span<const PortInfo> Generator::inputs() const { return state_->inputs(); }
INLAY_INLINE std::span<const TokenId> Generator::tokens(std::size_t row) const { return state_->tokens(row); }

INLAY_INLINE Status Generator::set_sampling(const Sampling& sampling) {
  return detail::guarded([&] { return state_->sampler().set(sampling); });
}

INLAY_INLINE Status Generator::set_input(std::string_view name, const AnyView& tensor) {
  return detail::generator_call(state_->model_state(), [&] { return state_->set_input(name, tensor); });
}

INLAY_INLINE Status Generator::append(std::span<const TokenId> tokens, std::size_t row) {
  return detail::generator_call(state_->model_state(), [&] { return state_->append(tokens, row); });
}

INLAY_INLINE Status Generator::rewind(std::int64_t length, std::size_t row) {
  return detail::generator_call(state_->model_state(), [&] { return state_->rewind(length, row); });
}

INLAY_INLINE Result<std::span<const float>> Generator::logits(std::size_t row, const RunOptions& options) {
  return detail::generator_call(state_->model_state(), [&] { return state_->logits(row, options); });
}

INLAY_INLINE Result<TokenId> Generator::next(std::size_t row, const RunOptions& options) {
  return detail::generator_call(state_->model_state(), [&] { return state_->next(row, options); });
}

INLAY_INLINE Result<std::vector<std::vector<TokenId>>> Generator::generate(const GenerateOptions& options) {
  return detail::generator_call(state_->model_state(), [&] { return state_->generate(options); });
}

}  // namespace inlay
