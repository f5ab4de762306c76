// Which kernel wins depends on the machine, so these cases check that results are kept and obeyed.

#include <inlay/ops/products.hpp>

#include "src/backends/common/tunings.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

// A block of three convolutions that Inlay fuses, and a matrix product.
Case layers() {
  Case c;
  const ValueId wide = c.add(op::Conv{}, {c.random_input({1, 9, 9, 8}), c.random_constant({24, 1, 1, 8})});
  const ValueId filtered = c.add(op::Conv{{.padding = Padding::same_upper}, 24, op::FilterLayout::oihw},
                                 {wide, c.random_constant({24, 1, 3, 3})});
  c.expose(c.add(op::Conv{}, {filtered, c.random_constant({10, 1, 1, 24})}));
  c.expose(c.add(op::MatMul{}, {c.random_input({3, 100}), c.random_constant({100, 70})}));
  return c;
}

struct Tuned {
  Tuned() {
    options.backends = {"cpu"};
    options.progress = [this](std::string_view line) { races += line.starts_with("tuned "); };
  }

  Result<Model> load() { return shared_runtime().load(model.built(), options); }

  // Also checks the answers.
  int xnnpack_steps(const Model& loaded) {
    struct : StepObserver {
      void on_step(const StepReport& report) override { steps += report.algorithm == "XNNPACK"; }
      int steps = 0;
    } observer;
    Runner runner = checked(loaded.runner());
    for (std::size_t i = 0; i < model.fed().size(); ++i)
      REQUIRE(runner.bind(loaded.inputs()[i].name, model.fed()[i]).ok());
    REQUIRE(runner.run(observer).ok());
    const std::vector<AnyTensor> want = checked(model.oracle());
    for (std::size_t i = 0; i < want.size(); ++i)
      CHECK(relative_error(checked(runner.output(i)), want[i]) < 1e-5);
    return observer.steps;
  }

  static void choose_everywhere(const std::string& file, const char* choice) {
    for (const auto& entry : checked(detail::read_tunings("CPU", file)))
      REQUIRE(detail::save_tuning("CPU", file, entry.first, choice).ok());
  }

  Folder folder;
  Case model = layers();
  Options options;
  int races = 0;
};

TEST_CASE_METHOD(Tuned, "the CPU's tunings are saved, and used without tuning again") {
  const std::string file = folder / "new/tunings";
  options.set("cpu.tuning_file", file);
  require_error(load(), ErrorCode::invalid_option, "cannot open the tuning file");
  options.set("cpu.tuning", "fast");
  xnnpack_steps(checked(load()));
  CHECK(races == 2);
  CHECK(checked(detail::read_tunings("CPU", file)).size() == 4);

  choose_everywhere(file, "xnnpack");
  CHECK(xnnpack_steps(checked(load())) == 4);
  options.set("cpu.tuning", "off");
  CHECK(xnnpack_steps(checked(load())) == 4);
  choose_everywhere(file, "a kernel of another version");
  CHECK(xnnpack_steps(checked(load())) == 0);
  choose_everywhere(file, "xnnpack");
  options.set("cpu.gemm", "own");
  CHECK(xnnpack_steps(checked(load())) == 0);
  CHECK(races == 2);
}

TEST_CASE_METHOD(Tuned, "a cache entry carries the CPU's tunings") {
  options.cache_dir = folder / "cache";
  options.set("cpu.tuning", "fast").set("cpu.threads", 1);
  checked(load());
  const std::string file = options.cache_dir + "/cpu.tunings";
  choose_everywhere(file, "xnnpack");
  options.fallback = false;  // Another entry.
  CHECK(xnnpack_steps(checked(load())) == 4);
  REQUIRE(std::remove(file.c_str()) == 0);
  const Model cached = checked(load());
  CHECK(cached.info().cache == CacheUse::hit);
  CHECK(xnnpack_steps(cached) == 4);
  CHECK(races == 2);

  // Other threads are tuned afresh, although the entry has no weights to pack.
  options.set("cpu.threads", 2);
  xnnpack_steps(checked(load()));
  CHECK(races >= 4);
}

TEST_CASE_METHOD(Tuned, "the CPU neither reads nor replaces a file that is not its tunings") {
  const std::string file = folder / "tunings";
  REQUIRE(detail::save_tuning("OpenCL", file, "a key", "a tile").ok());
  options.set("cpu.tuning", "fast").set("cpu.tuning_file", file);
  require_error(load(), ErrorCode::invalid_option, "not a tuning file");
  CHECK(checked(detail::read_tunings("OpenCL", file)).size() == 1);
}

}  // namespace
}  // namespace inlay::test
