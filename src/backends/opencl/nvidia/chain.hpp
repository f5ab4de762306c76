#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <vector>

#include "src/backends/opencl/driver/command.hpp"
#include "src/backends/opencl/nvidia/chain_program.hpp"
#include "src/backends/opencl/nvidia/table.hpp"

namespace inlay::detail::opencl {

/// Holds back a queue's short launches and sends them as one, since enqueueing a launch takes the host as
/// long as a small layer takes the device. See docs/opencl-chains.md.
class Chain {
 public:
  /// `counter` is a ChainCounts that is zero. The context and the program outlive the chain.
  Chain(Context& context, ChainProgram& program, Memory counter, ChainRules rules = {});
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  ~Chain() { clear(); }

  /// Takes the command, or sends it after those that it holds.
  Status launch(cl_command_queue queue, const Command& command);
  /// Sends what it holds.
  Status flush(cl_command_queue queue);
  /// For a queue that has finished: an error if a chain gave up waiting, after which nothing is chained.
  Status take_outcome(cl_command_queue queue);
  /// Whether it may yet launch `kernel` with the arguments that are set on it.
  bool borrows(cl_kernel kernel) const { return links_ == 1 && first_kernel_.get() == kernel; }
  bool is_settled() const { return program_.is_settled(); }
  /// Asks for a kernel to be in the program, though the first run may not launch it.
  void expect(const KernelName& kernel);
  /// The first real run settles the program, from the kernels that it could have chained. A rehearsal only
  /// builds it, for a real run of the same shapes to find.
  enum class Run : std::uint8_t { real, rehearsed, abandoned };
  void end_run(Run run);

 private:
  std::optional<Link> link_for(const Command& command, std::size_t most_per_bay) const;
  void survey(const Command& command);
  bool has_room(const Command& command, const Link& link) const;
  void append(const Command& command, Link link);
  std::size_t hold(cl_mem handle);
  Status send(cl_command_queue queue);
  void clear();

  Context& context_;
  ChainProgram& program_;
  std::size_t units_;
  Memory counter_;
  Handle<cl_kernel> kernel_;

  ChainTable table_;
  std::array<cl_mem, chain_handles> handles_{};
  std::size_t links_ = 0, waves_ = 0, table_bytes_ = 0, handle_count_ = 0;
  /// A chain of one is launched as itself.
  Shared<cl_kernel> first_kernel_;
  Grid first_grid_;
  std::size_t sent_ = 0, launches_ = 0;  ///< Commands in this run, and what they were sent as.
  bool has_reported_ = false;
  bool has_given_up_ = false;
  /// When the first chain whose outcome is unknown was sent.
  std::optional<std::chrono::steady_clock::time_point> pending_since_;

  std::vector<KernelName> surveyed_;
  std::size_t neighbours_ = 0;  ///< Surveyed commands that could have been linked to the one before.
  bool last_fitted_ = false;
};

}  // namespace inlay::detail::opencl
