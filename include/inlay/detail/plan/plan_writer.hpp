#pragma once

#include <algorithm>
#include <limits>

#include <inlay/detail/plan/arena.hpp>
#include <inlay/detail/plan/plan.hpp>
#include <inlay/detail/plan/transfers.hpp>

namespace inlay::detail {

/// A run of bytes that values live in. Several values share one as views, or one after the other.
struct Root {
  static constexpr std::size_t in_arena = std::numeric_limits<std::size_t>::max();

  Space space = host_space;
  std::size_t bytes = 0;
  /// The plan's base that it is, unless the arena holds it.
  std::size_t base = in_arena;
  bool constant = false;
  /// Set if a step reads past its end, which the application's memory might not allow.
  bool read_past = false;
  /// Reads that are yet to be planned.
  std::int64_t pending_reads = 0;
  int first = std::numeric_limits<int>::max();
  int last = -1;
  /// Where it is part of a larger root.
  int parent = -1;
  std::size_t offset = 0;
};

struct Spot {
  int root = -1;
  std::size_t offset = 0;
};

/// Collects a plan's steps and the lifetimes of their memory, and then lays out the arenas.
class PlanWriter {
 public:
  explicit PlanWriter(const PlanRequest& request)
      : request_(request),
        plan_(std::make_unique<Plan>()),
        downloading_(request.engines.space_count()),
        busy_(request.engines.space_count()) {
    plan_->sizes.resize(request.engines.space_count());
    plan_->scratch.resize(plan_->sizes.size());
    plan_->bases.resize(plan_->input_base(request.stage.inputs.size() + request.stage.outputs.size()));
  }

  Plan& plan() { return *plan_; }

  int add_root(const Root& root) {
    roots_.push_back(root);
    return static_cast<int>(roots_.size() - 1);
  }

  /// Memory that never moves. The plan keeps `memory` alive.
  int add_constant(Space space, Memory memory) {
    plan_->bases.push_back(memory.buffer);
    const int root =
        add_root({.space = space, .bytes = memory.bytes, .base = plan_->bases.size() - 1, .constant = true});
    plan_->constants.push_back(std::move(memory));
    return root;
  }

  /// The same place, counted from the outermost root that holds it.
  Spot outermost(Spot spot) {
    while (roots_[spot.root].parent >= 0) {
      Root& root = roots_[spot.root];
      // Shortens the path as it goes, since a chain of concatenations nests as deep as it is long.
      if (const Root& parent = roots_[root.parent]; parent.parent >= 0) {
        root.offset += parent.offset;
        root.parent = parent.parent;
      }
      spot = {root.parent, spot.offset + root.offset};
    }
    return spot;
  }
  Root& root_of(Spot spot) { return roots_[outermost(spot).root]; }

  /// Makes an outermost arena root a part of another.
  void nest(int inner, Spot within) {
    Root& part = roots_[inner];
    Root& whole = roots_[within.root];
    part.parent = within.root;
    part.offset = within.offset;
    whole.pending_reads += part.pending_reads;
    whole.read_past |= part.read_past;
    whole.first = std::min(whole.first, part.first);
    whole.last = std::max(whole.last, part.last);
  }

  void add_step(std::unique_ptr<Step> step, StepRecord record, Space space, std::span<const Spot> inputs,
                std::span<const Spot> outputs) {
    if (space == host_space) wait_for(downloading_);
    busy_[space] = 1;
    Plan::Sizes& sizes = plan_->sizes[space];
    sizes.used = true;
    sizes.scratch = std::max(sizes.scratch, step->scratch_bytes);
    append(std::move(step), std::move(record), inputs, outputs);
  }

  /// Within one space, or between the host and a device.
  void add_transfer(Spot to, Spot from, std::size_t bytes) {
    if (bytes == 0) return;
    const Space to_space = root_of(to).space;
    const Space from_space = root_of(from).space;
    const Space device = std::max(to_space, from_space);
    if (from_space == host_space) wait_for(downloading_);
    const std::string_view op = to_space == from_space   ? "Copy"
                                : to_space == host_space ? "Download"
                                                         : "Upload";
    append(std::make_unique<TransferStep>(request_.streams, to_space, from_space, bytes),
           {.op = op, .engine = device - 1, .bytes = static_cast<double>(bytes)}, {&from, 1}, {&to, 1});
    busy_[device] = 1;
    if (to_space == host_space) downloading_[device] = 1;
  }

  Result<std::unique_ptr<Plan>> finish() {
    wait_for(busy_);
    std::uint64_t bytes_in_use = request_.bytes_in_use + plan_->constant_bytes;
    for (const ValueId output : request_.stage.outputs) {
      INLAY_TRY(request_.engines.check_limit(request_.values[output].view().bytes(), bytes_in_use));
      bytes_in_use += request_.values[output].view().bytes();
    }
    for (Space space = 0; space < request_.engines.space_count(); ++space) {
      INLAY_TRY(lay_out(space));
      for (const std::size_t bytes : {plan_->sizes[space].arena, plan_->sizes[space].scratch}) {
        INLAY_TRY(request_.engines.check_limit(bytes, bytes_in_use));
        bytes_in_use += bytes;
      }
    }
    for (const Spot argument : arguments_) {
      if (argument.root < 0) {
        plan_->addresses.emplace_back();
        continue;
      }
      const Spot spot = outermost(argument);
      const Root& root = roots_[spot.root];
      plan_->addresses.push_back(root.base == Root::in_arena ? Address{static_cast<std::size_t>(root.space),
                                                                       root.offset + spot.offset}
                                                             : Address{root.base, spot.offset});
    }
    plan_->buffers.resize(arguments_.size());
    for (std::size_t i = 0; i < plan_->steps.size(); ++i) {
      plan_->steps[i].buffers = {plan_->buffers.data() + first_arguments_[i].first,
                                 plan_->buffers.data() + first_arguments_[i].second};
    }
    return std::move(plan_);
  }

 private:
  void append(std::unique_ptr<Step> step, StepRecord record, std::span<const Spot> inputs,
              std::span<const Spot> outputs) {
    const int now = static_cast<int>(plan_->steps.size());
    first_arguments_.emplace_back(arguments_.size(), arguments_.size() + inputs.size());
    for (const auto spots : {inputs, outputs}) {
      for (const Spot spot : spots) {
        arguments_.push_back(spot);
        if (spot.root < 0) continue;
        Root& root = root_of(spot);
        root.first = std::min(root.first, now);
        root.last = now;
      }
    }
    plan_->steps.push_back({std::move(step), {}});
    plan_->records.push_back(std::move(record));
  }

  void wait_for(const std::vector<char>& spaces) {
    for (Space space = 1; space < std::ssize(spaces); ++space) {
      if (spaces[space] == 0) continue;
      // Until now a download may still be writing, so its destination must not be given to another value.
      for (std::size_t i = waited_steps_; i < plan_->steps.size(); ++i) {
        if (plan_->records[i].op == "Download")
          root_of(arguments_[first_arguments_[i].second]).last = static_cast<int>(plan_->steps.size());
      }
      append(std::make_unique<WaitStep>(*request_.streams[space - 1]), {.engine = space - 1}, {}, {});
      downloading_[space] = 0;
      busy_[space] = 0;
      waited_steps_ = plan_->steps.size();
    }
  }

  Status lay_out(Space space) {
    std::vector<Root*> members;
    std::vector<Block> blocks;
    std::size_t total = 0;
    for (Root& root : roots_) {
      if (root.space != space || root.base != Root::in_arena || root.parent >= 0 || root.last < 0) continue;
      const std::size_t alignment =
          space == host_space ? host_alignment
                              : std::max(host_alignment, request_.engines.device(space).alignment());
      members.push_back(&root);
      blocks.push_back({(root.bytes + alignment - 1) / alignment * alignment, root.first, root.last});
      total += blocks.back().bytes;
      if (total > std::numeric_limits<std::size_t>::max() / 8)
        return request_.engines.check_limit(total, total);
    }
    Plan::Sizes& sizes = plan_->sizes[space];
    sizes.used |= !blocks.empty();
    sizes.arena = place_blocks(blocks);
    plan_->peak_live_bytes += peak_live_bytes(blocks);
    for (std::size_t i = 0; i < blocks.size(); ++i) members[i]->offset = blocks[i].offset;
    return {};
  }

  const PlanRequest& request_;
  std::unique_ptr<Plan> plan_;
  std::vector<Root> roots_;
  std::vector<Spot> arguments_;
  /// Per step, where its inputs and its outputs start in `arguments_`.
  std::vector<std::pair<std::size_t, std::size_t>> first_arguments_;
  /// By space: whether a download, or any work at all, has been started since the last wait.
  std::vector<char> downloading_;
  std::vector<char> busy_;
  std::size_t waited_steps_ = 0;
};

}  // namespace inlay::detail
