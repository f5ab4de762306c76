#pragma once

#include <algorithm>
#include <cstring>
#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <inlay/detail/partition/program.hpp>
#include <inlay/detail/partition/sibling_weights.hpp>
#include <inlay/detail/support/process.hpp>
#include <inlay/ops/experts.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// The nodes that one engine is asked to prepare, and the checks on what it gives back.
class ProgramRegion final : public Region {
 public:
  ProgramRegion(Program& program, const GraphIndex& index, std::vector<NodeId> nodes, const Engines& engines,
                int engine, std::uint64_t bytes_in_use, Packs* packs, SharedWeights& weights,
                const Enclosure* enclosure)
      : graph_(program.graph),
        index_(index),
        enclosure_(enclosure),
        nodes_(std::move(nodes)),
        engines_(engines),
        engine_(engine),
        space_(engines[engine].space),
        bytes_in_use_(bytes_in_use),
        packs_(packs),
        weights_(weights),
        key_scope_(text(program.id, ' ', nodes_.front(), '-', nodes_.back())) {
    for (auto id = nodes_.rbegin(); id != nodes_.rend(); ++id) {
      for (const ValueId output : graph_.nodes[*id].outputs) {
        if (stays_inside(output)) internal_.insert(output);
      }
    }
  }

  const Graph& graph() const override { return graph_; }
  const GraphIndex& index() const override { return index_; }
  const Enclosure* enclosure() const override { return enclosure_; }
  std::span<const NodeId> nodes() const override { return nodes_; }
  bool contains(NodeId node) const override { return std::binary_search(nodes_.begin(), nodes_.end(), node); }
  bool escapes(ValueId value) const override { return !internal_.contains(value); }

  Result<Memory> pack(const PackName& name, std::size_t bytes, FunctionRef<void(void*)> fill) override {
    const PackName sized{text(name.layout, ", ", bytes, " bytes"), name.sources};
    const std::optional<SharedWeights::Made> earlier = weights_.find(engine_, sized);
    const auto make = [&]() -> Result<SharedBytes> {
      if (earlier) return earlier->stored;
      INLAY_TRY(engines_.check_limit(bytes, bytes_in_use_ + packed_bytes_));
      INLAY_ASSIGN(const std::shared_ptr<const void> block, allocate_for_packing(bytes));
      void* const start = const_cast<void*>(block.get());
      // What `fill` leaves unwritten must not carry the heap's contents into a file, or into a hash.
      if (packs_ != nullptr || engines_.siblings != nullptr) std::memset(start, 0, bytes);
      fill(start);
      return SharedBytes{{static_cast<const std::byte*>(start), bytes}, block};
    };
    // Packing only to find an equal pack would cost time, and leave the heap in pieces.
    if (!earlier && packs_ == nullptr && engines_.siblings != nullptr) {
      INLAY_ASSIGN(const Memory memory, share_with_siblings(sized, [&]() -> Result<Memory> {
                     INLAY_ASSIGN(const SharedBytes packed, make());
                     return place(packed);
                   }));
      weights_.add(engine_, sized, {memory});
      return memory;
    }
    // Each use is stored under a key of its own, since a later load may not see that they share a source.
    INLAY_ASSIGN(
        const SharedBytes packed,
        packs_ != nullptr ? packs_->get(engine_, text(next_key(), ' ', name.layout), bytes, make) : make());
    if (earlier) return earlier->memory;
    INLAY_ASSIGN(const Memory memory, place(packed));
    weights_.add(engine_, sized, {memory, packs_ != nullptr ? packed : SharedBytes()});
    return memory;
  }

  Result<Memory> share(const PackName& name, FunctionRef<Result<Memory>()> make) override {
    // The keys of later packs must not depend on whether `make` runs.
    const std::string key = next_key();
    if (const auto earlier = weights_.find(engine_, name)) return earlier->memory;
    const std::string outer_scope = std::exchange(key_scope_, key);
    const int outer_count = std::exchange(pack_count_, 0);
    Result<Memory> made = engines_.siblings != nullptr ? share_with_siblings(name, make) : make();
    key_scope_ = outer_scope;
    pack_count_ = outer_count;
    if (made) weights_.add(engine_, name, {*made});
    return made;
  }

  void release_weights(const Unit& unit) override {
    note_packed_weights(unit);
    for (const NodeId id : unit.nodes) {
      const Node& node = graph_.nodes[id];
      if (node.op.kind() != OpKind::product) continue;
      for (const std::size_t input : {op::block_codes, op::block_scales, op::block_zero_points}) {
        const ValueId weights = node.input(input);
        if (weights != no_value &&
            (input == op::block_codes || node.op.is<op::BlockMatMul>() || node.op.is<op::ExpertMatMul>()) &&
            index_.only_reader(weights) == id &&
            std::find(unit.inputs.begin(), unit.inputs.end(), weights) == unit.inputs.end())
          release(weights);
      }
    }
  }

  std::uint64_t packed_bytes() const { return packed_bytes_; }
  /// With `packs`: the elements of each node's weights that nothing but packing has read.
  std::span<const void* const> packed_weights() const { return packed_weights_; }
  /// Whether the graph has lost weights, so that no other engine can prepare it.
  bool has_released() const { return has_released_; }

  /// The units, with a view for each `reshape` node that they leave out, in an order in which they can run.
  Result<std::vector<Task>> schedule(std::vector<Unit> units) const {
    std::vector<Task> tasks(units.size());
    std::unordered_map<NodeId, std::size_t> task_of;
    for (std::size_t i = 0; i < units.size(); ++i) {
      if (units[i].nodes.empty() || !units[i].kernel) return broken("a unit has no nodes or no kernel");
      for (const NodeId id : units[i].nodes) {
        if (!contains(id) || !task_of.emplace(id, i).second)
          return broken("a node is foreign or in two units");
      }
      static_cast<Unit&>(tasks[i]) = std::move(units[i]);
    }
    for (const NodeId id : nodes_) {
      const Node& node = graph_.nodes[id];
      if (!task_of.emplace(id, tasks.size()).second) continue;
      if (node.op.kind() != OpKind::reshape) return broken(text("no unit covers '", node.name, '\''));
      tasks.push_back(view_task(id, node));
    }
    for (std::size_t i = 0; i < tasks.size(); ++i) INLAY_TRY(check_arguments(tasks[i], i, task_of));
    return in_order(std::move(tasks), task_of);
  }

  static Task view_task(NodeId id, const Node& node) {
    return {{{id}, {node.inputs[0]}, node.outputs}, -1, id};
  }

 private:
  static constexpr std::uint64_t least_release_interval = std::uint64_t{2} << 20;

  static Status broken(const std::string& how) {
    return fail(ErrorCode::internal, "its units are wrong: ", how);
  }

  void release(ValueId weights) {
    constexpr std::size_t least_bytes = std::size_t{64} << 10;
    if (!graph_[weights].is_constant() || graph_[weights].view().bytes() < least_bytes) return;
    // Dropping a file's pages costs a walk over its whole mapping, so it is done now and then.
    if (packed_bytes_ >= next_page_release_) {
      release_pages(graph_[weights].data);
      next_page_release_ = packed_bytes_ + std::max(least_release_interval, packed_bytes_ / 16);
    }
    graph_.values[weights].data = nullptr;
    has_released_ = true;
  }

  Result<std::shared_ptr<const void>> allocate_for_packing(std::size_t bytes) const {
    // A device's weights that wait to be stored would outlast any budget for scratch memory.
    if (space_ != host_space && packs_ != nullptr) {
      INLAY_ASSIGN(std::shared_ptr<void> block, Allocator().allocate_shared(bytes));
      return block;
    }
    const MemoryRole role = space_ == host_space ? MemoryRole::weights : MemoryRole::scratch;
    INLAY_ASSIGN(const Memory memory, engines_.allocate(host_space, bytes, role, engine_));
    return memory.owner;
  }

  /// Counts packed bytes, and puts them where the engine reads them.
  Result<Memory> place(const SharedBytes& packed) {
    const std::size_t bytes = packed.bytes.size();
    if (const auto placed = weights_.find(engine_, packed.bytes)) return *placed;
    INLAY_TRY(engines_.check_limit(bytes, bytes_in_use_ + packed_bytes_));
    packed_bytes_ += bytes;
    const auto put = [&]() -> Result<Memory> {
      if (space_ == host_space)
        return Memory{{const_cast<std::byte*>(packed.bytes.data())}, bytes, packed.owner};
      if (packs_ != nullptr && packs_->measures()) return Memory{{}, bytes};
      return engines_.upload(space_, packed.bytes.data(), bytes);
    };
    // Not by their sources, which a stored model may have left out.
    SiblingWeights* const siblings = engines_.siblings;
    INLAY_ASSIGN(const Memory memory,
                 siblings != nullptr ? siblings->find_or_make(
                                           siblings->key_of(engines_.device_name(space_), packed.bytes), put)
                                     : put());
    if (packs_ != nullptr && packs_->replays(engine_)) weights_.add(engine_, packed.bytes, memory);
    return memory;
  }

  Result<Memory> share_with_siblings(const PackName& name, FunctionRef<Result<Memory>()> make) {
    const std::string key = engines_.siblings->key_of(engines_.device_name(space_), name);
    // What is stored must also serve a load that has no sibling.
    if (packs_ != nullptr && !packs_->replays(engine_)) {
      INLAY_ASSIGN(const Memory made, make());
      return engines_.siblings->find_or_make(key, [&]() -> Result<Memory> { return made; });
    }
    const std::optional<Memory> held = engines_.siblings->find(key);
    if (!held) return engines_.siblings->find_or_make(key, make);
    INLAY_TRY(engines_.check_limit(held->bytes, bytes_in_use_ + packed_bytes_));
    packed_bytes_ += held->bytes;
    return *held;
  }

  std::string next_key() { return text(key_scope_, ' ', pack_count_++); }

  void note_packed_weights(const Unit& unit) {
    // Constant folding reads smaller ones.
    constexpr std::int64_t most_folded = 4096;
    if (packs_ == nullptr) return;
    for (const NodeId id : unit.nodes) {
      const Node& node = graph_.nodes[id];
      const ValueId weights = node.input(1);
      if (node.op.kind() == OpKind::product && weights != no_value && graph_[weights].is_constant() &&
          graph_[weights].shape.count() > most_folded &&
          std::find(unit.inputs.begin(), unit.inputs.end(), weights) == unit.inputs.end() &&
          engines_[engine_].target->only_packs_weights(graph_, node)) {
        packed_weights_.push_back(graph_[weights].data.get());
      }
    }
  }

  bool stays_inside(ValueId value) const {
    if (index_.is_output(value)) return false;
    for (const NodeId id : index_.readers(value)) {
      const Node& reader = graph_.nodes[id];
      if (reader.op.kind() == OpKind::shape && id < nodes_.back()) continue;
      if (!contains(id)) return false;
      if (reader.op.kind() != OpKind::reshape) continue;
      // The bits of a float that is reinterpreted must be the declared type's.
      if (escapes(reader.outputs[0]) || (reader.op.is<op::Reinterpret>() && is_float(graph_[value].type)))
        return false;
    }
    return true;
  }

  Status check_arguments(const Task& task, std::size_t position,
                         const std::unordered_map<NodeId, std::size_t>& task_of) const {
    const auto own = [&](NodeId id) {
      const auto found = task_of.find(id);
      return found != task_of.end() && found->second == position;
    };
    const auto exists = [&](ValueId id) { return id >= 0 && id < std::ssize(graph_.values); };
    for (const ValueId input : task.inputs) {
      if (input != no_value && (!exists(input) || own(index_.producer(input))))
        return broken("a unit reads a value that it cannot have");
    }
    if (!task.storage.empty() && task.storage.size() != task.outputs.size())
      return broken("a unit's storage types do not match its outputs");
    for (std::size_t i = 0; i < task.outputs.size(); ++i) {
      const ValueId output = task.outputs[i];
      if (output == no_value) continue;
      if (!exists(output) || !own(index_.producer(output)))
        return broken("a unit writes a value that is not its own");
      if (!task.storage.empty() && task.storage[i] != graph_[output].type && escapes(output)) {
        return broken("a value that leaves the region is stored as another type");
      }
    }
    for (const NodeId id : task.nodes) {
      for (const ValueId output : graph_.nodes[id].outputs) {
        if (escapes(output) &&
            std::find(task.outputs.begin(), task.outputs.end(), output) == task.outputs.end()) {
          return broken(text("no unit writes the result of '", graph_.nodes[id].name, '\''));
        }
      }
    }
    return {};
  }

  /// As near to the graph's order, by each task's last node, as the dependencies allow.
  Result<std::vector<Task>> in_order(std::vector<Task> tasks,
                                     const std::unordered_map<NodeId, std::size_t>& task_of) const {
    std::vector<std::vector<std::size_t>> followers(tasks.size());
    std::vector<int> waiting(tasks.size());
    using Ready = std::pair<NodeId, std::size_t>;
    std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready;
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      for (const ValueId input : tasks[i].inputs) {
        const auto source = input == no_value ? task_of.end() : task_of.find(index_.producer(input));
        if (source == task_of.end()) continue;
        const std::vector<ValueId>& written = tasks[source->second].outputs;
        if (std::find(written.begin(), written.end(), input) == written.end())
          return broken("a unit reads a value that none writes");
        followers[source->second].push_back(i);
        ++waiting[i];
      }
      if (waiting[i] == 0) ready.emplace(tasks[i].nodes.back(), i);
    }
    std::vector<Task> ordered;
    while (!ready.empty()) {
      const std::size_t next = ready.top().second;
      ready.pop();
      for (const std::size_t follower : followers[next]) {
        if (--waiting[follower] == 0) ready.emplace(tasks[follower].nodes.back(), follower);
      }
      ordered.push_back(std::move(tasks[next]));
    }
    if (ordered.size() != tasks.size()) return broken("they depend on each other in a circle");
    return ordered;
  }

  Graph& graph_;
  const GraphIndex& index_;
  const Enclosure* enclosure_;
  std::vector<NodeId> nodes_;
  const Engines& engines_;
  int engine_;
  Space space_;
  std::uint64_t bytes_in_use_;
  Packs* packs_;
  SharedWeights& weights_;
  std::string key_scope_;
  int pack_count_ = 0;
  std::vector<const void*> packed_weights_;
  std::unordered_set<ValueId> internal_;
  std::uint64_t packed_bytes_ = 0;
  std::uint64_t next_page_release_ = least_release_interval;
  bool has_released_ = false;
};

}  // namespace inlay::detail
