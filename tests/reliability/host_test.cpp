// What the library leaves alone in the process that hosts it.

#if !defined(_WIN32)
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cfenv>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <locale>
#include <thread>

#include <inlay/ops/elementwise.hpp>

#include "tests/reliability/workloads.hpp"
#include "tests/support/build.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

std::vector<const char*> backends() {
  if (has_opencl) return {"reference", "cpu", "opencl"};
  return {"reference", "cpu"};
}

void succeed_and_fail(const Runtime& runtime) {
  const Workload workload = stateful_workload();
  for (const char* backend : backends()) {
    std::vector<std::string> placed;
    CHECK(workload.exercise(runtime, options_for(backend), &placed).empty());
    CHECK(placed[0] == backend);
    const Model model = checked(runtime.load(workload.graph(), options_for(backend)));
    require_error(model.run({{"input0", tensor_of(DataType::i64, {3}, {0, 99, 1})}}),
                  ErrorCode::invalid_argument, "range");
  }
  CHECK(quantized_workload().exercise(runtime, options_for("cpu").set("cpu.gemm", "auto")).empty());
  CHECK(runtime.load("examples/digits.onnx").ok());
  CHECK_FALSE(runtime.load("absent.onnx").ok());
  CHECK_FALSE(runtime.load(std::as_bytes(std::span("\1\0\0\0TFL3 and no more"))).ok());
  CHECK_FALSE(runtime.load(workload.graph(), R"({"cpu": {"threads": 1.5}})").ok());
  CHECK_FALSE(runtime.devices().empty());
}

TEST_CASE("child: succeeds and fails", "[.]") { succeed_and_fail(checked(Runtime::create())); }

TEST_CASE("nothing is written to standard output or error") {
  CHECK(output_of("child: succeeds and fails").empty());
}

TEST_CASE("child: works under a decimal comma", "[.]") {
  // MinGW's C++ library knows no locale but "C".
  const std::locale wanted(on_windows ? "C" : "");
  std::locale::global(wanted);
  if (on_windows) std::setlocale(LC_ALL, "German");
  const std::string chosen = std::setlocale(LC_ALL, nullptr);
  REQUIRE(std::to_string(0.5) == "0,500000");
  const Runtime runtime = checked(Runtime::create(R"({"limits": {"memory_bytes": 1.5e9}})"));
  CHECK(runtime.options().memory_limit_bytes == 1'500'000'000);
  require_error(Runtime::create(R"({"fallback": 1234.5})"), ErrorCode::invalid_option, "1234.5");
  succeed_and_fail(runtime);
  // Its slope is a number in the source of an OpenCL kernel.
  for (const char* backend : backends())
    CHECK(tiny_workload().exercise(runtime, options_for(backend)).empty());
  CHECK(chosen == std::setlocale(LC_ALL, nullptr));
  CHECK(std::locale() == wanted);
}

TEST_CASE("the host's locale changes nothing, and is not changed") {
  if (!has_glibc && !on_windows) SKIP("this C library has no locales");
  const Folder folder;
  if (has_glibc)
    REQUIRE(std::system(("localedef -i de_DE -f ISO-8859-1 '" + folder / "comma" + "'").c_str()) == 0);
  output_of("child: works under a decimal comma", {}, "LOCPATH='" + folder / "" + "' LC_ALL=comma");
}

bool keeps_denormals() {
  const volatile float smallest = std::numeric_limits<float>::min();
  const volatile float half = smallest / 2;
  return half * 2 == smallest;
}

/// fegetround() may ask another unit than the one that does the arithmetic.
bool rounds_up() {
  const volatile float little = 1e-20F;
  return 1 + little > 1;
}

TEST_CASE("the floating-point mode is left as it was found") {
  const Workload workload = float_workload();
  for (const int rounding : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(rounding);
    succeed_and_fail(shared_runtime());
    CHECK(workload.exercise(shared_runtime(), options_for("cpu")).empty());
    CHECK(std::fegetround() == rounding);
    CHECK(rounds_up() == (rounding == FE_UPWARD));
    CHECK(keeps_denormals());
  }
}

TEST_CASE("child: divides by zero with traps on", "[.]") {
  Case g;
  const ValueId zeros = g.constant(tensor_of(DataType::f32, {2}, {0, 0}));
  const op::Binary divide{BinaryFunction::div};
  const ValueId by_zero = g.add(divide, {g.random_input({2}), zeros});
  g.expose(g.add(op::Unary{{UnaryFunction::log}}, {by_zero}));
  const Graph graph = g.built();
  const std::vector<AnyTensor> wanted = checked(g.oracle());
  constexpr int traps = FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW;
  for (const char* backend : {"reference", "cpu"}) {
    REQUIRE(set_float_traps(traps) >= 0);
    const Model model = checked(shared_runtime().load(graph, options_for(backend)));
    const std::vector<AnyTensor> outputs = checked(model.run({{"input0", g.fed()[0]}}));
    CHECK(set_float_traps(0) == traps);
    CHECK(relative_error(outputs[0], wanted[0]) == 0);
  }
}

TEST_CASE("the host's floating-point traps do not fire inside", "[needs-traps]") {
  output_of("child: divides by zero with traps on");
}

TEST_CASE("child: exits with models alive", "[.]") {
  // Made before the library's own statics, and so destroyed after them.
  static std::vector<Model> destroyed_at_exit;
  static auto* const never_destroyed = new std::vector<Runner>;
  static const auto* const workload = new Workload(float_workload());
  const Runtime runtime = checked(Runtime::create());
  for (const char* backend : backends()) {
    const Model model = checked(runtime.load(workload->graph(), options_for(backend)));
    REQUIRE(workload->is_run_right_by(model));
    never_destroyed->push_back(checked(model.runner()));
    destroyed_at_exit.push_back(checked(runtime.load(workload->graph(), options_for(backend))));
    REQUIRE(workload->is_run_right_by(destroyed_at_exit.back()));
  }
  static std::atomic<int> runs = 0;
  std::thread([runtime] {
    for (;; ++runs) {
      if (!runtime.load("examples/digits.onnx")) std::abort();
      if (!workload->is_run_right_by(runtime.load(workload->graph(), options_for("cpu")).value()))
        std::abort();
    }
  }).detach();
  while (runs < 3) std::this_thread::yield();
  // Gives that thread time to meet whatever has been destroyed.
  static const struct Linger {
    ~Linger() { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }
  } linger;
  std::exit(0);
}

TEST_CASE("a process exits cleanly with models alive, and with a thread still using them") {
  CHECK(output_of("child: exits with models alive").empty());
}

#if !defined(_WIN32)
TEST_CASE("a forked child runs, loads and destroys CPU models, and the parent goes on") {
  const Workload workload = float_workload();
  std::optional<Runtime> runtime = checked(Runtime::create(options_for("cpu")));
  std::optional<Model> model = checked(runtime->load(workload.graph()));
  REQUIRE(workload.is_run_right_by(*model));
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(120);
    const bool right =
        workload.is_run_right_by(*model) && workload.is_run_right_by(runtime->load(workload.graph()).value());
    model.reset();
    runtime.reset();
    std::_Exit(right ? 0 : 1);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(workload.is_run_right_by(*model));
}
#endif

}  // namespace
}  // namespace inlay::test
