#pragma once

#include <optional>
#include <vector>

#include <inlay/generate.hpp>

#include "src/cli/job.hpp"

namespace inlay::cli {

/// What `bench` and `profile` time: a run of the model, or for a decoder the step that takes more tokens
/// after a made-up prompt.
class Workload {
 public:
  static Result<Workload> create(const Job& job, const Arguments& arguments);

  /// Null for a decoder.
  Runner* runner() { return runner_ ? &*runner_ : nullptr; }
  /// What a run of a decoder is, in a few words; otherwise empty.
  std::string describe() const;
  /// For a decoder, the prompt.
  Status run_first();
  /// Puts the state back to where the second run found it, for a decoder; otherwise to the start.
  Status reset();
  /// Not to be timed: makes room for another run, if a decoder's context needs it.
  Status make_room();
  Status run(const RunOptions& options = {});

 private:
  std::optional<Runner> runner_;
  std::optional<Generator> generator_;
  std::vector<TokenId> prompt_;
  std::vector<TokenId> step_;
};

/// A generator for the job's model, which has been given the job's inputs.
Result<Generator> fed_generator(const Job& job, const GeneratorOptions& options);

}  // namespace inlay::cli
