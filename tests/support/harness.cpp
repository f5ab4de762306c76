#include "tests/support/harness.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "src/platform/pages.hpp"
#include "tests/support/build.hpp"
#include "tests/support/results.hpp"
#include "tests/support/system.hpp"

namespace inlay::test {
namespace {

/// A tensor that ends at a page which cannot be touched, after guard bytes that must stay as they are.
class GuardedTensor {
 public:
  GuardedTensor(DataType type, const Shape& shape) : view_(type, shape, nullptr) {
    const std::size_t page = detail::platform::page_size();
    const std::size_t usable = (view_.bytes() + guard_bytes + page - 1) / page * page;
    const std::span<std::byte> pages = detail::platform::map_pages(usable + page);
    REQUIRE(!pages.empty());
    mapping_ = {pages.data(), [pages](void* /*start*/) { detail::platform::unmap_pages(pages); }};
    forbid_pages(pages.last(page));
    view_.data = mapping_.get() + usable - view_.bytes();
    poison();
  }

  const AnyMutableView& view() const { return view_; }
  /// As floats these bytes are NaN, so an element that is not written shows.
  void poison() { std::memset(guard(), guard_value, guard_bytes + view_.bytes()); }
  bool guard_is_intact() const {
    return std::all_of(guard(), guard() + guard_bytes,
                       [](unsigned char byte) { return byte == guard_value; });
  }

 private:
  static constexpr std::size_t guard_bytes = 256;
  static constexpr unsigned char guard_value = 0xff;

  unsigned char* guard() const { return static_cast<unsigned char*>(view_.data) - guard_bytes; }

  AnyMutableView view_;
  std::shared_ptr<std::byte> mapping_;
};

struct AlgorithmList final : StepObserver {
  void on_step(const StepReport& report) override {
    text += detail::text(report.op, " (", report.algorithm, ") ");
  }
  std::string text;
};

void compare(const AnyView& got, const AnyView& want, bool is_quantized, const Expectation& expectation) {
  REQUIRE(to_string(got.shape) == to_string(want.shape));
  if (is_float(want.type)) {
    CHECK(relative_error(got, want) <= expectation.tolerance);
    return;
  }
  std::int64_t wrong = 0;
  std::string first;
  for (std::int64_t i = 0; i < want.shape.count(); ++i) {
    const std::int64_t a = element_as_integer(got.type, got.data, i);
    const std::int64_t b = element_as_integer(want.type, want.data, i);
    if ((is_quantized ? std::abs(a - b) > expectation.steps : a != b) && wrong++ == 0)
      first = detail::text("element ", i, " is ", a, ", not ", b);
  }
  INFO(first);
  CHECK(wrong == 0);
}

}  // namespace

const bool has_opencl = INLAY_WITH_OPENCL != 0;

AnyTensor tensor_of(DataType type, const Shape& shape, const std::vector<double>& elements) {
  AnyTensor tensor = checked(AnyTensor::create(type, shape));
  REQUIRE(std::ssize(elements) == shape.count());
  visit_type(type, [&]<class T>(T) {
    T* out = static_cast<T*>(tensor.data());
    for (const double element : elements) {
      if constexpr (std::is_arithmetic_v<T>) {
        *out++ = static_cast<T>(element);
      } else {
        *out++ = T(static_cast<float>(element));
      }
    }
  });
  return tensor;
}

AnyTensor random_tensor(DataType type, const Shape& shape, unsigned seed, double low, double high) {
  if (type == DataType::boolean || type == DataType::u8 || type == DataType::u16 || type == DataType::u32 ||
      type == DataType::u64) {
    low = std::max(low, 0.0);
  }
  std::uint64_t state = seed * 0x9e3779b97f4a7c15U + 1;
  std::vector<double> elements(static_cast<std::size_t>(shape.count()));
  for (double& element : elements) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const double unit = static_cast<double>(state >> 11) * 0x1p-53;
    element = is_float(type) ? low + unit * (high - low)
                             : std::min(high, std::floor(low + unit * (high - low + 1)));
  }
  return tensor_of(type, shape, elements);
}

std::vector<double> elements_of(const AnyView& tensor) {
  std::vector<double> elements;
  for (std::int64_t i = 0; i < tensor.shape.count(); ++i)
    elements.push_back(element_as_double(tensor.type, tensor.data, i));
  return elements;
}

std::shared_ptr<const Quantization> quantized(float scale, std::int32_t zero_point) {
  return std::make_shared<const Quantization>(Quantization{{scale}, {zero_point}});
}

double relative_error(const AnyView& got, const AnyView& want) {
  constexpr double infinite = std::numeric_limits<double>::infinity();
  if (got.shape != want.shape) return infinite;
  double difference = 0;
  double norm = 0;
  for (std::int64_t i = 0; i < want.shape.count(); ++i) {
    const double a = element_as_double(got.type, got.data, i);
    const double b = element_as_double(want.type, want.data, i);
    if (std::isfinite(a) && std::isfinite(b)) {
      difference += (a - b) * (a - b);
      norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return infinite;
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

Runtime& shared_runtime() {
  // Never destroyed: Oclgrind writes to freed memory if it is called from a static's destructor.
  static auto* const runtime =
      new Runtime(checked(Runtime::create(R"({"opencl": {"device": "any"}, "cpu": {"threads": 2}})")));
  return *runtime;
}

ValueId Case::fed_input(const AnyTensor& tensor, std::shared_ptr<const Quantization> quantization,
                        bool hide_sizes) {
  fed_.push_back(tensor);
  const Shape shape = hide_sizes ? Shape::filled(tensor.shape().rank(), unknown_dim) : tensor.shape();
  return input(detail::text("input", fed_.size() - 1), tensor.type(), shape, std::move(quantization));
}

ValueId Case::fed_batch(const AnyTensor& tensor) {
  fed_.push_back(tensor);
  Shape shape = tensor.shape();
  shape[0] = unknown_dim;
  return input(detail::text("input", fed_.size() - 1), tensor.type(), shape);
}

ValueId Case::random_input(const Shape& shape, DataType type, double low, double high) {
  return fed_input(random_tensor(type, shape, next_seed_++, low, high));
}

ValueId Case::random_constant(const Shape& shape, double low, double high) {
  return constant(AnyView(random_tensor(DataType::f32, shape, next_seed_++, low, high)));
}

void Case::expose(ValueId value) { output(detail::text("output", graph().outputs.size()), value); }

Graph Case::built() const { return checked(GraphBuilder(*this).finish()); }

Result<std::vector<AnyTensor>> Case::oracle() const {
  INLAY_ASSIGN(const Model model,
               shared_runtime().load(built(), R"({"backends": ["reference"], "rewrite": false})"));
  std::vector<NamedInput> inputs;
  for (std::size_t i = 0; i < fed_.size(); ++i) inputs.push_back({model.inputs()[i].name, fed_[i]});
  return model.run(inputs);
}

void Case::check(const std::string& backend, const Expectation& expectation) const {
  INFO("on " << backend << ' ' << expectation.options << '\n' << to_string(graph()));
  const std::vector<AnyTensor> wanted = checked(oracle());
  Options options = shared_runtime().options();
  options.backends = {backend};
  options.fallback = false;
  const Model model = checked(shared_runtime().load(built(), checked(options.with(expectation.options))));
  if (backend == "opencl") {
    // A runtime frees its programs with its last model, and the next case would build them again.
    [[maybe_unused]] static const Model* const volatile keeps_programs = new Model(model);
  }
  std::string steps;
  for (const NodeInfo& node : model.info().nodes) {
    CHECK(node.backend == backend);
    steps += node.op + ' ';
  }
  INFO("steps: " << steps);
  if (expectation.step_count != 0) CHECK(model.info().nodes.size() == expectation.step_count);

  Runner runner = checked(model.runner());
  std::vector<GuardedTensor> inputs;
  std::vector<GuardedTensor> outputs;
  for (std::size_t i = 0; i < fed_.size(); ++i) {
    const AnyMutableView& input = inputs.emplace_back(fed_[i].type(), fed_[i].shape()).view();
    std::memcpy(input.data, fed_[i].data(), input.bytes());
    require(runner.bind(model.inputs()[i].name, input));
  }
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    require(runner.bind(model.outputs()[i].name,
                        outputs.emplace_back(wanted[i].type(), wanted[i].shape()).view()));
  }
  AlgorithmList algorithms;
  for (const bool observed : {true, false}) {
    require(runner.reset());
    require(observed ? runner.run(algorithms) : runner.run());
    INFO("algorithms: " << algorithms.text);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      INFO("output " << i);
      compare(outputs[i].view(), wanted[i], model.outputs()[i].quantization.has_value(), expectation);
      CHECK(outputs[i].guard_is_intact());
      outputs[i].poison();
    }
    CHECK(algorithms.text.find(expectation.algorithm) != std::string::npos);
  }
  for (std::size_t i = 0; i < fed_.size(); ++i) {
    CHECK(std::memcmp(inputs[i].view().data, fed_[i].data(), fed_[i].bytes()) == 0);
  }
}

void Case::check_everywhere(const Expectation& expectation) const {
  check("reference", {expectation.options, expectation.tolerance, expectation.steps});
  check("cpu", expectation);
  if (has_opencl) check("opencl", expectation);
}

}  // namespace inlay::test
