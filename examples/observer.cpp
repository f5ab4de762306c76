// Watches a model: pairs the events of its load and runs, times each step, taps a tensor, and reads the log.

#include <iostream>
#include <map>
#include <mutex>

#include <inlay/builder.hpp>
#include <inlay/inlay.hpp>

namespace {

/// Runs may overlap, so the instance key says which start belongs to which end.
class Timer final : public inlay::Observer {
 public:
  void on_enter(const inlay::Event& event) override {
    const std::scoped_lock lock(mutex_);
    starts_[event.instance] = std::chrono::steady_clock::now();
  }
  void on_exit(const inlay::Event& event) override { finish(event, exits, "done"); }
  void on_failure(const inlay::Event& event, const inlay::Error& error) override {
    finish(event, failures, error.message);
  }

  int exits = 0;
  int failures = 0;

 private:
  void finish(const inlay::Event& event, int& count, const std::string& how) {
    const std::scoped_lock lock(mutex_);
    const std::chrono::duration<double, std::milli> time =
        std::chrono::steady_clock::now() - starts_.at(event.instance);
    starts_.erase(event.instance);
    ++count;
    std::cout << (event.kind == inlay::Event::Kind::load ? "load of " : "run of ") << event.model << ", "
              << time.count() << " ms: " << how << '\n';
  }

  std::mutex mutex_;
  std::map<std::uint64_t, std::chrono::steady_clock::time_point> starts_;
};

class StepPrinter final : public inlay::StepObserver {
 public:
  void on_step(const inlay::StepReport& step) override {
    // Any callback, allocator or kernel can ask where it is.
    const inlay::Activity now = inlay::current_activity();
    std::cout << "  " << now.model << '/' << now.node << " (" << step.op << " on " << step.backend
              << "): " << step.seconds * 1e6 << " us\n";
    nodes += now.node;
    nodes += ';';
  }
  std::string nodes;
};

inlay::Graph two_layers() {
  inlay::Builder builder;
  const auto x = builder.input<float>("x", {1, 2});
  x.graph().name_nodes("dense");
  const auto product = matmul(x, builder.constant({2, 2}, {1.F, -1.F, 1.F, -1.F}));
  x.graph().name_value(product.id(), "logits");
  x.graph().name_nodes("activation");
  builder.output("y", relu(product));
  return builder.finish().value();
}

}  // namespace

int main() try {
  const auto timer = std::make_shared<Timer>();
  int lines_logged = 0;
  // Without the tap, "logits" would be fused away. The exclusion makes a fallback for the log to tell of.
  auto options =
      inlay::Options().with(R"({"name": "tiny", "taps": ["logits"], "cpu.exclude": ["Relu"]})").value();
  options.observers.push_back(timer);
  options.log = [&](inlay::LogLevel /*level*/, std::string_view line) {
    std::cout << "log: " << line << '\n';
    ++lines_logged;
  };
  const auto model = inlay::Runtime::create(options).value().load(two_layers()).value();

  const float x[] = {2, 3};
  StepPrinter steps;
  const auto outputs = model.run({{"x", inlay::TensorView(x, {1, 2})}}, {.step_observer = &steps}).value();
  const bool refused = !model.run({{"x", inlay::TensorView(x, {2, 1})}});

  const bool right = outputs[0].as<float>()[1] == 0 && outputs[1].as<float>()[1] == -5 && refused &&
                     timer->exits == 2 && timer->failures == 1 && lines_logged > 0 &&
                     steps.nodes.starts_with("dense;") &&
                     steps.nodes.find("activation;") != std::string::npos;
  std::cout << (right ? "All as expected.\n" : "Something is wrong.\n");
  return right ? 0 : 1;
} catch (const inlay::BadResultAccess& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
