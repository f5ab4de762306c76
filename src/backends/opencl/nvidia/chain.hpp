#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "src/backends/opencl/driver/batching.hpp"
#include "src/backends/opencl/nvidia/chain_program.hpp"
#include "src/backends/opencl/nvidia/table.hpp"

namespace inlay::detail::opencl {

/// Sends launches as one persistent kernel (a megakernel), into which their PTX is spliced. The first real
/// run settles its program, from the kernels that it could have chained.
class Chain final : public LaunchBatcher {
 public:
  /// The context and the program outlive the chain.
  static Result<std::unique_ptr<LaunchBatcher>> create(Context& context, ChainProgram& program,
                                                       ChainRules rules = {});
  /// `counter` is a ChainCounts that is zero.
  Chain(Context& context, ChainProgram& program, Memory counter, ChainRules rules = {});
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  ~Chain() override { clear(); }

  Status launch(cl_command_queue queue, const Command& command) override;
  Status flush(cl_command_queue queue) override;
  Status take_outcome(cl_command_queue queue) override;
  bool is_settled() const override { return program_.is_settled(); }
  void offer(const Program& program, std::string_view name, std::size_t group_size) override;
  void end_run(Run run) override;

 private:
  void expect(const KernelName& kernel);
  std::optional<ChainEntry> entry_for(const Command& command, std::size_t most_per_task) const;
  bool is_wanted() const;
  void note_launch(const Command& command, bool is_chained);
  void survey(const Command& command);
  bool has_room(const Command& command, const ChainEntry& entry) const;
  void append(const Command& command, ChainEntry entry, ArgumentPacking packing);
  /// Gives where the table has these arguments, which it adds if they are new.
  std::size_t share(std::span<const std::byte> arguments);
  std::byte* at(std::size_t place) { return reinterpret_cast<std::byte*>(&table_) + place; }
  /// Takes room for so many bytes, and gives their place.
  std::size_t reserve(std::size_t bytes);
  void plan_prefetches(const Command& command, std::byte* entry);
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
  std::size_t entries_ = 0, trivial_entries_ = 0, waves_ = 0, table_bytes_ = 0, handle_count_ = 0;
  std::size_t handles_set_ = chain_handles;  ///< The kernel's later ones are null.
  std::array<std::span<const std::byte>, most_chain_waves> shared_;
  std::size_t shared_count_ = 0;
  /// The last few entries that leave memory idle, the latest first. Null for those that prefetch already.
  std::array<std::byte*, 3> idle_entries_{};
  /// A chain of one is launched as itself.
  Shared<cl_kernel> first_kernel_;
  Grid first_grid_;
  std::size_t sent_ = 0, launches_ = 0;  ///< Commands in this run, and what they were sent as.
  bool has_reported_ = false;
  bool has_given_up_ = false;
  /// When the first chain whose outcome is unknown was sent.
  std::optional<std::chrono::steady_clock::time_point> pending_since_;

  std::vector<KernelName> surveyed_;
  std::size_t neighbours_ = 0;     ///< Surveyed commands that could have been chained to the one before.
  bool last_was_chained_ = false;  ///< Or would have been, in a survey.
  bool is_open_ = false;           ///< The same, and nothing has been sent since.
  double backlog_ = 0;             ///< Nanoseconds by which the host is predicted to be ahead of the device.
};

}  // namespace inlay::detail::opencl
