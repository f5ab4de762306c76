#include <inlay/builder.hpp>
#include <inlay/detail/backend/reference.hpp>

#include "tests/support/build.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

enum class Fault : std::uint8_t { none, open, prepare, forget_nodes, plan, throws };

class UnplannableKernel final : public Kernel {
  Result<std::unique_ptr<Step>> plan(const PlanContext& /*context*/) const override {
    return fail(ErrorCode::device, "no program");
  }
};

/// Takes only Softmax, and runs it as the reference back end does.
class SoftmaxTarget final : public Target {
 public:
  SoftmaxTarget(std::unique_ptr<Target> plain, Fault fault) : plain_(std::move(plain)), fault_(fault) {}

  Status supports(const Graph& /*graph*/, const Node& node) const override {
    return node.op.is<op::Softmax>() ? Status() : fail(ErrorCode::unsupported, "only Softmax");
  }
  Result<std::vector<Unit>> prepare(Region& region) override {
    if (fault_ == Fault::throws) throw std::bad_alloc();
    if (fault_ == Fault::prepare) return fail(ErrorCode::device, "no room");
    if (fault_ == Fault::forget_nodes) return std::vector<Unit>();
    INLAY_ASSIGN(std::vector<Unit> units, plain_->prepare(region));
    if (fault_ == Fault::plan) units[0].kernel = std::make_unique<UnplannableKernel>();
    return units;
  }

 private:
  std::unique_ptr<Target> plain_;
  Fault fault_;
};

class SoftmaxBackend final : public Backend {
 public:
  explicit SoftmaxBackend(Fault fault) : fault_(fault) {}

  std::string id() const override { return "npu"; }
  void check_options(Settings& settings) const override { settings.integer("cores", 1, 1, 4); }
  std::vector<DeviceInfo> devices() override { return {}; }
  Result<std::unique_ptr<Target>> open(Settings& settings) override {
    if (fault_ == Fault::open) return fail(ErrorCode::unavailable, "unplugged");
    return std::make_unique<SoftmaxTarget>(checked(detail::make_reference_backend()->open(settings)), fault_);
  }

 private:
  Fault fault_;
};

/// Softmax between two other steps, as "backend(reason) ..." once it has given the right answer.
Result<std::string> placement(Fault fault, std::string_view options) {
  Case g;
  const ValueId product = g.add(op::MatMul{}, {g.random_input({2, 4}), g.random_constant({4, 4})});
  g.name_nodes("middle");
  const ValueId softmax = g.add(op::Softmax{}, {product});
  g.name_nodes("last");
  g.expose(g.add(op::Binary{}, {softmax, product}));

  Runtime runtime =
      checked(Runtime::create(R"({"backends": ["npu"], "npu": {"cores": 2}, "opencl": {"device": "any"}})"));
  require(runtime.add_backend(std::make_shared<SoftmaxBackend>(fault)));
  INLAY_ASSIGN(const Model model, runtime.load(g.built(), options));
  require(runtime.remove_backend("npu"));
  CHECK(relative_error(checked(model.run({{"input0", g.fed()[0]}}))[0], checked(g.oracle())[0]) < 1e-6);
  std::string text;
  for (const NodeInfo& node : model.info().nodes)
    text += node.backend + (node.name == "middle" ? "(" + node.reason + ") " : " ");
  return text;
}

TEST_CASE("each node goes to the first back end that takes it") {
  CHECK(checked(placement(Fault::none, "")) == "cpu npu() cpu ");
  CHECK(checked(placement(Fault::none, R"({"cpu": {"exclude": ["MatMul"]}})")) == "reference npu() cpu ");
  CHECK(checked(placement(Fault::none, R"({"npu": {"exclude": ["middle"]}})")) ==
        "cpu cpu(npu: 'middle' is in npu.exclude) cpu ");
  if (has_opencl)
    CHECK(checked(placement(Fault::none, R"({"backends": ["npu", "opencl"]})")) == "opencl npu() opencl ");
}

TEST_CASE("a back end that fails is passed over, with the reason") {
  CHECK(checked(placement(Fault::open, "")) == "cpu cpu(npu: unplugged) cpu ");
  CHECK(checked(placement(Fault::prepare, "")) == "cpu cpu(npu: preparing failed: no room) cpu ");
  CHECK(checked(placement(Fault::forget_nodes, "")).find("no unit covers 'middle'") != std::string::npos);
  CHECK(checked(placement(Fault::plan, "")).find("cpu(npu: it failed on this model") != std::string::npos);
  require_error(placement(Fault::throws, ""), ErrorCode::out_of_memory, "out of memory");
}

TEST_CASE("without fallback, every node that is left is reported") {
  require_error(placement(Fault::none, R"({"fallback": false})"), ErrorCode::unsupported,
                "cannot run 2 nodes");
  require_error(placement(Fault::none, R"({"fallback": false})"), ErrorCode::unsupported,
                "'last' (Add): npu: only Softmax");
  require_error(placement(Fault::open, R"({"fallback": false})"), ErrorCode::unavailable, "unplugged");
}

TEST_CASE("an exclusion must name an operator or a node") {
  CHECK(
      checked(placement(
          Fault::none,
          R"({"npu.exclude": ["Conv", "Gemm", "Swish", "Relu", "GRU", "ArgMin", "ReduceMax", "Sub", "AveragePool"]})")) ==
      "cpu npu() cpu ");
  CHECK(checked(placement(Fault::none, R"({"cpu.exclude": ["MatMul+Relu"]})")) == "reference npu() cpu ");
  require_error(placement(Fault::none, R"({"cpu.exclude": ["Einsum"]})"), ErrorCode::invalid_option,
                "'inlay inspect'");
  require_error(placement(Fault::none, R"({"npu.exclude": ["SoftMax"]})"), ErrorCode::invalid_option,
                "did you mean 'Softmax'");
  require_error(placement(Fault::none, R"({"cpu.exclude": ["midle"]})"), ErrorCode::invalid_option,
                "did you mean 'middle'");
}

TEST_CASE("an added back end checks its own options") {
  require_error(placement(Fault::none, R"({"npu": {"cores": 5}})"), ErrorCode::invalid_option, "from 1 to 4");
  require_error(placement(Fault::none, R"({"npu": {"core": 1}})"), ErrorCode::invalid_option,
                "did you mean 'npu.cores'");
}

}  // namespace
}  // namespace inlay::test
