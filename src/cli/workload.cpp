#include "src/cli/workload.hpp"

#include <algorithm>

namespace inlay::cli {
namespace {

/// A context that grows by no more than this costs about the same at every run.
constexpr std::int64_t most_growth = 16;

}  // namespace

Result<Generator> fed_generator(const Job& job, const GeneratorOptions& options) {
  INLAY_ASSIGN(Generator generator, Generator::create(job.model, options));
  for (const Input& input : job.inputs) INLAY_TRY(generator.set_input(input.name, input.tensor));
  return generator;
}

Result<Workload> Workload::create(const Job& job, const Arguments& arguments) {
  Workload workload;
  if (!job.generates) {
    if (arguments.context != 0 || arguments.tokens != 0)
      return fail(ErrorCode::invalid_argument,
                  "--context and --tokens are for a decoder whose cache is not given");
    INLAY_ASSIGN(workload.runner_, bound_runner(job.model, job.inputs));
    return workload;
  }
  constexpr std::int64_t usual_context = 128;
  const std::int64_t tokens = std::max(arguments.tokens, 1);
  INLAY_ASSIGN(
      workload.generator_,
      fed_generator(job, {.capacity = std::max<std::int64_t>(arguments.context, usual_context) + tokens}));
  const std::int64_t most = workload.generator_->max_length();
  const std::int64_t context =
      arguments.context != 0 ? arguments.context : std::min(usual_context, (most + 1) / 2);
  if (context + tokens > most)
    return fail(ErrorCode::limit_exceeded, "the model's context holds at most ", most, " tokens");
  workload.prompt_.assign(static_cast<std::size_t>(context), 1);
  workload.step_.assign(static_cast<std::size_t>(tokens), 1);
  return workload;
}

std::string Workload::describe() const {
  if (runner_) return {};
  return detail::text(step_.size(), step_.size() == 1 ? " token" : " tokens", " after a prompt of ",
                      prompt_.size(), ", which is the first run");
}

Status Workload::run_first() {
  if (runner_) return runner_->run();
  INLAY_TRY(generator_->append(prompt_));
  return generator_->logits().status();
}

Status Workload::reset() {
  if (runner_) return runner_->reset();
  INLAY_TRY(generator_->rewind(std::ssize(prompt_)));
  return generator_->logits().status();
}

Status Workload::make_room() {
  if (runner_) return {};
  const std::int64_t next = std::ssize(generator_->tokens()) + std::ssize(step_);
  const bool fits = next <= std::min(generator_->max_length(), std::ssize(prompt_) + most_growth);
  return fits ? Status() : reset();
}

Status Workload::run(const RunOptions& options) {
  if (runner_) return runner_->run(options);
  INLAY_TRY(generator_->append(step_));
  return generator_->logits(0, options).status();
}

}  // namespace inlay::cli
