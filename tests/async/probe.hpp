#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>

#include <inlay/detail/backend/reference.hpp>

#include "tests/async/graphs.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {

/// Holds threads until it is opened.
class Barrier {
 public:
  void pass() {
    std::unique_lock lock(mutex_);
    ++arrivals_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return open_; });
  }
  void await_arrivals(int count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return arrivals_ >= count; });
  }
  void open() {
    const std::scoped_lock lock(mutex_);
    open_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrivals_ = 0;
  bool open_ = false;
};

/// Words from any thread, in order.
class Journal {
 public:
  void add(std::string_view word) {
    const std::scoped_lock lock(mutex_);
    text_.append(text_.empty() ? "" : " ").append(word);
    ++count_;
    grew_.notify_all();
  }
  /// Once it has that many.
  std::string text(int count = 0) {
    std::unique_lock lock(mutex_);
    grew_.wait(lock, [&] { return count_ >= count; });
    return text_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable grew_;
  std::string text_;
  int count_ = 0;
};

/// The reference back end, with the test's code before each step and around each unload.
class Probe final : public Backend {
 public:
  std::function<Status()> on_step = [] { return Status(); };
  std::function<Status()> on_unload = [] { return Status(); };
  Journal lifecycle;

  std::string id() const override { return "probe"; }
  std::vector<DeviceInfo> devices() override { return {}; }
  std::unique_ptr<BackendContext> make_context() override { return std::make_unique<Context>(*this); }
  Result<std::unique_ptr<Target>> open(Settings& settings) override {
    INLAY_ASSIGN(auto plain, detail::make_reference_backend()->open(settings));
    return std::make_unique<ProbeTarget>(*this, std::move(plain));
  }

 private:
  template <class Interface>
  struct Wrapper : Interface {
    Wrapper(Probe& owner, std::unique_ptr<Interface> wrapped) : probe(owner), plain(std::move(wrapped)) {}
    Probe& probe;
    std::unique_ptr<Interface> plain;
  };
  struct ProbeStep final : Wrapper<Step> {
    using Wrapper::Wrapper;
    Status run(const StepBuffers& buffers) override {
      INLAY_TRY(probe.on_step());
      return plain->run(buffers);
    }
  };
  struct ProbeKernel final : Wrapper<Kernel> {
    using Wrapper::Wrapper;
    Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
      INLAY_ASSIGN(auto step, plain->plan(context));
      return std::make_unique<ProbeStep>(probe, std::move(step));
    }
  };
  struct ProbeTarget final : Wrapper<Target> {
    using Wrapper::Wrapper;
    ~ProbeTarget() override { probe.lifecycle.add("freed"); }
    Status supports(const Graph& /*graph*/, const Node& /*node*/) const override { return {}; }
    Result<std::vector<Unit>> prepare(Region& region) override {
      INLAY_ASSIGN(std::vector<Unit> units, plain->prepare(region));
      for (Unit& unit : units) unit.kernel = std::make_unique<ProbeKernel>(probe, std::move(unit.kernel));
      return units;
    }
  };
  struct Context final : BackendContext {
    explicit Context(Probe& owner) : probe(owner) {}
    Status before_unload(std::uint64_t /*model*/) override {
      probe.lifecycle.add("asked");
      return probe.on_unload();
    }
    void after_unload(std::uint64_t /*model*/, const Status& outcome) override {
      probe.lifecycle.add(outcome ? "gone" : "kept");
    }
    Probe& probe;
  };
};

/// Loads a graph, as it is, on `probe` in a runtime of its own.
inline Model load_on(const std::shared_ptr<Probe>& probe, const Graph& graph, Options options = {}) {
  options.backends = {"probe"};
  options.fallback = false;
  options.rewrite = false;
  Runtime runtime = checked(Runtime::create(options));
  require(runtime.add_backend(probe));
  return checked(runtime.load(graph));
}

inline const float one = 1;
inline const std::vector<NamedInput> x_is_one = {{"x", scalar_view(one)}};

}  // namespace inlay::test
