#include "src/cache/attempt.hpp"

#include <mutex>
#include <utility>

#include <inlay/detail/support/guarded.hpp>
#include <inlay/ops/control.hpp>

namespace inlay::detail::store {

/// One back end's Store for one model.
class ItemStore final : public Store {
 public:
  explicit ItemStore(std::string backend) : backend_(std::move(backend)) {}

  std::optional<SharedBytes> find(std::string_view key) override {
    const std::lock_guard lock(mutex_);
    for (const Items* items : {&new_, &stored_}) {
      if (const auto found = items->find(key); found != items->end()) return found->second;
    }
    return std::nullopt;
  }

  void keep(std::string_view key, Bytes bytes) override {
    const std::lock_guard lock(mutex_);
    (void)guarded([&]() -> Status {
      INLAY_ASSIGN(const std::shared_ptr<void> copy, Allocator().allocate_shared(bytes.size()));
      auto* const start = static_cast<std::byte*>(copy.get());
      std::copy(bytes.begin(), bytes.end(), start);
      new_[std::string(key)] = {{start, bytes.size()}, copy};
      if (handed_over_) pass_on();
      return {};
    });
  }

  void restore(const Items& items) {
    const std::lock_guard lock(mutex_);
    stored_ = items;
  }

  Items take_new() {
    const std::lock_guard lock(mutex_);
    return std::exchange(new_, {});
  }

  void hand_over(Attempt::Appender append) {
    const std::lock_guard lock(mutex_);
    handed_over_ = true;
    append_ = std::move(append);
    pass_on();
  }

 private:
  void pass_on() {
    const Items items = std::exchange(new_, {});
    if (append_ && !items.empty()) append_(backend_, items);
  }

  std::string backend_;
  std::mutex mutex_;
  Items stored_;
  Items new_;
  bool handed_over_ = false;
  Attempt::Appender append_;
};

namespace {

constexpr std::string_view unused = "unused";
constexpr std::string_view open_on = "open on ";

std::string state_of(const Engine& engine) {
  if (!engine.unavailable) return "unavailable";
  if (!engine.target) return std::string(unused);
  const std::string fingerprint = engine.target->fingerprint();
  return fingerprint.empty() ? "open" : text(open_on, fingerprint);
}

void count_readers(const Graph& graph, std::unordered_map<const void*, int>& readers) {
  for (const Port& port : graph.outputs) ++readers[graph[port.value].data.get()];
  for (const TensorInfo& initial : graph.initial_state) ++readers[initial.data.get()];
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != no_value) ++readers[graph[input].data.get()];
    }
    if (const auto* loop = node.op.as<op::Loop>()) count_readers(*loop->body, readers);
    if (const auto* choice = node.op.as<op::If>()) {
      count_readers(*choice->then_branch, readers);
      count_readers(*choice->else_branch, readers);
    }
  }
}

Status prepared_differently() {
  return fail(ErrorCode::unsupported, "the back ends now prepare it in another way");
}

}  // namespace

Status Attempt::attach(Engines& engines) {
  engines_ = &engines;
  if (!follows_) snapshot_.backends.resize(engines.size());
  if (std::ssize(snapshot_.backends) != engines.size()) return prepared_differently();
  for (int engine = 0; engine < engines.size(); ++engine) {
    Snapshot::Backend& backend = snapshot_.backends[engine];
    engines[engine].store = stores_.emplace_back(std::make_shared<ItemStore>(engines[engine].id));
    if (!follows_) {
      backend.id = engines[engine].id;
    } else if (backend.state != unused) {
      (void)engines.open(engine);
      INLAY_TRY(check_backend(engine));
      stores_[engine]->restore(backend.items);
    }
  }
  return {};
}

Status Attempt::check_backend(int engine) const {
  const Snapshot::Backend& backend = snapshot_.backends[engine];
  if (backend.id != (*engines_)[engine].id) return prepared_differently();
  const std::string state = state_of((*engines_)[engine]);
  if (state == backend.state) return {};
  return fail(ErrorCode::unsupported, "back end '", backend.id, "' was ", backend.state, ", and is now ",
              state);
}

bool Attempt::is_reusable(int engine) const {
  return (engines_ != nullptr ? state_of((*engines_)[engine]) : snapshot_.backends[engine].state)
      .starts_with(open_on);
}

Result<SharedBytes> Attempt::get(int engine, const std::string& key, std::size_t bytes,
                                 FunctionRef<Result<SharedBytes>()> make) {
  if (!is_reusable(engine)) return make();
  Items& packs = snapshot_.backends[engine].packs;
  if (!follows_) {
    INLAY_ASSIGN(packs[key], make());
  }
  const auto found = packs.find(key);
  has_strayed_ |= found == packs.end() || found->second.bytes.size() != bytes;
  if (has_strayed_) return prepared_differently();
  has_uploaded_ |= follows_ && (*engines_)[engine].space != host_space;
  return found->second;
}

void Attempt::only_packed(int engine, const void* elements) {
  if (is_reusable(engine)) ++packers_[elements];
}

Status Attempt::settle() {
  if (has_strayed_) return prepared_differently();
  std::unordered_map<const void*, int> readers;
  count_readers(snapshot_.graph, readers);
  for (const auto& [elements, count] : readers) {
    const bool is_packed = packers_.contains(elements) && packers_[elements] == count;
    if (!follows_ && is_packed) snapshot_.left_out.insert(elements);
    if (!is_packed && snapshot_.left_out.contains(elements)) return prepared_differently();
  }
  for (int engine = 0; engine < engines_->size(); ++engine) {
    if (!follows_) snapshot_.backends[engine].state = state_of((*engines_)[engine]);
    INLAY_TRY(check_backend(engine));
  }
  engines_ = nullptr;
  return {};
}

Snapshot& Attempt::gather() {
  for (int engine = 0; engine < std::ssize(stores_); ++engine) {
    if (!is_reusable(engine)) continue;
    for (const auto& [key, item] : stores_[engine]->take_new()) snapshot_.backends[engine].items[key] = item;
  }
  return snapshot_;
}

void Attempt::hand_over(const Appender& append) {
  for (int engine = 0; engine < std::ssize(stores_); ++engine)
    stores_[engine]->hand_over(is_reusable(engine) ? append : nullptr);
}

}  // namespace inlay::detail::store
