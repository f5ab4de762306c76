#include "src/backends/cpu/xnnpack/tuner.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include <inlay/detail/support/log.hpp>
#include <inlay/ops/products.hpp>

#include "kernels/cpu/common/float_mode.hpp"
#include "src/backends/cpu/quantized/integer_gemm.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view backend_title = "CPU";
// XNNPACK must be faster by more than the noise, and than the copies that it causes around it.
constexpr double margin = 0.95;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Empty unless the node is a product of floats. Quantised ones keep to Inlay's kernels, whose integers are
// the same everywhere.
std::string key_of(const Graph& graph, const Node& node, const Machine& machine) {
  if (!is_one_of<op::Conv, op::MatMul>(node)) return {};
  std::string key = text(machine.isa, ", threads ", machine.pool.size(), ", ",
                         precision_names[static_cast<int>(machine.precision)], ", ", node.op.label());
  for (const ValueId id : {node.inputs[op::product_x], node.inputs[op::product_weights], node.outputs[0]}) {
    if (graph[id].type != DataType::f32) return {};
    key += text(' ', with_least_batch(graph[id].shape));
  }
  return key;
}

// Every byte is 0x3c, which makes small ordinary numbers in each float format.
Result<Memory> made_up(size_t bytes) {
  INLAY_ASSIGN(std::shared_ptr<void> block, Allocator().allocate_shared(bytes + host_alignment));
  std::memset(block.get(), 0x3c, bytes + host_alignment);
  return Memory{{block.get()}, bytes, std::move(block)};
}

// A region whose packs are made up and kept nowhere. A cached model no longer has its weights to pack.
class TrialRegion final : public Region {
 public:
  explicit TrialRegion(const Region& real) : real_(real) {}

  const Graph& graph() const override { return real_.graph(); }
  const GraphIndex& index() const override { return real_.index(); }
  const Enclosure* enclosure() const override { return real_.enclosure(); }
  std::span<const NodeId> nodes() const override { return real_.nodes(); }
  bool contains(NodeId node) const override { return real_.contains(node); }
  bool escapes(ValueId value) const override { return real_.escapes(value); }
  Result<Memory> pack(const PackName& /*name*/, size_t bytes, FunctionRef<void(void*)> /*fill*/) override {
    return made_up(bytes);
  }

 private:
  const Region& real_;
};

// Lowers and times nodes as one choice of `cpu.gemm` would, for a batch of one where that is unknown.
class Trial {
 public:
  Trial(Region& region, const Machine& machine, GemmChoice gemm, Stream& stream)
      : machine_{machine.isa, machine.pool, gemm, machine.precision, nullptr},
        lowering_(region, machine_),
        stream_(stream),
        values_(region.graph().values.begin(), region.graph().values.end()) {
    for (TensorInfo& value : values_) value.shape = with_least_batch(value.shape);
  }

  bool uses_xnnpack(NodeId id) const {
    const Result<const Rule*> rule = find_rule(lowering_.graph(), lowering_.node(id), machine_);
    return rule && (*rule)->lower == xnnpack_rules()[0].lower;
  }

  Result<Unit> lower(NodeId id) {
    INLAY_ASSIGN(const Rule* rule, find_rule(lowering_.graph(), lowering_.node(id), machine_));
    return rule->lower(id, lowering_);
  }

  // The shortest of the runs that fit in `seconds`, after one that warms the caches.
  Result<double> time(const Unit& unit, double seconds) const {
    std::vector<Memory> memory;
    std::vector<Argument> arguments;
    std::vector<Buffer> buffers;
    for (const auto* ids : {&unit.inputs, &unit.outputs}) {
      for (const ValueId id : *ids) {
        const Shape shape = id == no_value ? Shape() : values_[id].shape;
        if (!shape.is_static()) return fail(ErrorCode::unsupported, "its sizes are not known");
        INLAY_ASSIGN(memory.emplace_back(), made_up(to_size(shape.count()) * sizeof(float)));
        arguments.push_back({.shape = shape, .strides = dense_strides(shape)});
        buffers.push_back(memory.back().buffer);
      }
    }
    const size_t inputs = unit.inputs.size();
    const std::span<const Argument> all = arguments;
    INLAY_ASSIGN(const auto step,
                 unit.kernel->plan({all.first(inputs), all.subspan(inputs), stream_, values_}));
    INLAY_ASSIGN(const Memory scratch, made_up(step->scratch_bytes));
    const FloatMode mode(Subnormals::kept);
    double best = HUGE_VAL;
    const Clock::time_point first = Clock::now();
    for (int run = 0; run < 3 || seconds_since(first) < seconds; ++run) {
      const Clock::time_point start = Clock::now();
      INLAY_TRY(step->run({buffers.data(), buffers.data() + inputs, scratch.buffer}));
      if (run > 0) best = std::min(best, seconds_since(start));
    }
    return best;
  }

 private:
  Machine machine_;
  Lowering lowering_;
  Stream& stream_;
  std::vector<TensorInfo> values_;
};

struct Times {
  double own = 0;
  double xnnpack = 0;
};

// A step of Inlay's may cover several nodes, and then races them all.
Result<Times> race(const Unit& unit, const Trial& own, Trial& xnnpack, double seconds) {
  Times times;
  INLAY_ASSIGN(times.own, own.time(unit, seconds));
  for (const NodeId id : unit.nodes) {
    if (!xnnpack.uses_xnnpack(id))
      return fail(ErrorCode::unsupported, "XNNPACK does not take all of its step");
    INLAY_ASSIGN(const Unit part, xnnpack.lower(id));
    INLAY_ASSIGN(const double time, xnnpack.time(part, seconds));
    times.xnnpack += time;
  }
  return times;
}

}  // namespace

Result<std::unique_ptr<Tuner>> Tuner::create(TuningSetup setup) {
  const bool named = !setup.file.empty();
  const bool tunes = setup.tuning != Tuning::off;
  if (!tunes && !named) return std::unique_ptr<Tuner>();
  if (!named && !setup.cache_dir.empty()) setup.file = setup.cache_dir + "/cpu.tunings";
  auto tuner = std::make_unique<Tuner>(std::move(setup));
  if (tuner->setup_.file.empty()) return tuner;
  Result<Tunings> stored = read_tunings(backend_title, tuner->setup_.file);
  if (stored) {
    tuner->tunings_ = std::move(*stored);
  } else if (named && (!tunes || stored.error().code != ErrorCode::not_found)) {
    return stored.status();
  }
  return tuner;
}

// The model's store travels with its packed weights, so it gets whatever the file says.
std::optional<std::string> Tuner::recall(const std::string& key) {
  const auto stored = setup_.store != nullptr ? setup_.store->find("tuning " + key) : std::nullopt;
  if (stored) return std::string(reinterpret_cast<const char*>(stored->bytes.data()), stored->bytes.size());
  const auto known = tunings_.find(key);
  if (known == tunings_.end()) return std::nullopt;
  keep(key, known->second, false);
  return known->second;
}

void Tuner::keep(const std::string& key, const std::string& choice, bool was_measured) {
  tunings_[key] = choice;
  if (setup_.store != nullptr) setup_.store->keep("tuning " + key, std::as_bytes(std::span(choice)));
  if (!was_measured || setup_.file.empty()) return;
  const Status saved = save_tuning(backend_title, setup_.file, key, choice);
  if (!saved) log_line(LogLevel::warning, saved.error().message);
}

bool Tuner::prefers_xnnpack(const Graph& graph, const Node& node, const Machine& machine) {
  const std::string key = key_of(graph, node, machine);
  const std::lock_guard lock(mutex_);
  return !key.empty() && recall(key) == "xnnpack";
}

Status Tuner::tune(const Region& region, const Machine& machine, Stream& stream) {
  if (setup_.tuning == Tuning::off || xnnpack_rules().empty()) return {};
  const double budget = setup_.tuning == Tuning::full ? 120 : 10;
  const double seconds_each = budget / 1000;
  TrialRegion trial_region(region);
  Trial own(trial_region, machine, GemmChoice::own, stream);
  Trial xnnpack(trial_region, machine, GemmChoice::xnnpack, stream);
  const Graph& graph = region.graph();
  const std::lock_guard lock(mutex_);
  const auto tune_node = [&](NodeId id) -> Result<Unit> {
    const std::string key = key_of(graph, graph.nodes[id], machine);
    if (key.empty() || !xnnpack.uses_xnnpack(id) || recall(key)) return Unit();
    // What the budget leaves untuned is stored too, or the next load would spend another budget on it.
    if (seconds_spent_ >= budget) return keep(key, "own", false), Unit();
    const Clock::time_point start = Clock::now();
    INLAY_ASSIGN(Unit unit, own.lower(id));
    const Result<Times> times = race(unit, own, xnnpack, seconds_each);
    seconds_spent_ += seconds_since(start);
    const char* choice = times && times->xnnpack < margin * times->own ? "xnnpack" : "own";
    for (const NodeId member : unit.nodes) {
      const std::string member_key = key_of(graph, graph.nodes[member], machine);
      if (!member_key.empty()) keep(member_key, choice, times.ok());
    }
    if (setup_.progress) {
      setup_.progress(times ? text("tuned ", key, " -> ", choice, ", ", std::lround(times->own * 1e6),
                                   " us against XNNPACK's ", std::lround(times->xnnpack * 1e6))
                            : text("could not tune ", key, ": ", times.error().message));
    }
    return Unit{.nodes = std::move(unit.nodes)};
  };
  return RegionLowering(trial_region).lower_all(RegionLowering::Direction::forwards, tune_node).status();
}

}  // namespace inlay::detail::cpu
