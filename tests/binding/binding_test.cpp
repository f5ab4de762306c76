// Bindings to host memory and dma-bufs, and allocators per back end.

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <cstdarg>
#include <optional>

#include <inlay/memory/policies.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

#include "tests/memory/fixtures.hpp"

namespace {

/// While it has a value, this program plays the kernel's part in synchronising dma-bufs.
std::optional<std::vector<std::uint64_t>> syncs;  // NOLINT(*-avoid-non-const-global-variables)

}  // namespace

// NOLINTBEGIN: it takes the place of the C library's, and must be declared as that is.
extern "C" int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (!syncs || request != DMA_BUF_IOCTL_SYNC)
    return static_cast<int>(::syscall(SYS_ioctl, descriptor, request, argument));
  syncs->push_back(static_cast<dma_buf_sync*>(argument)->flags);
  return 0;
}
// NOLINTEND

namespace inlay::test {
namespace {

Runner runner_on_cpu(const Graph& graph, std::string_view json = {}) {
  return checked(checked(shared_runtime().load(graph, only_on("cpu", json))).runner());
}

std::string why_copied(Runner& runner, std::string_view name) {
  const BindingInfo info = checked(runner.binding(name));
  CHECK(info.copies == !info.reason.empty());
  return std::string(info.reason);
}

TEST_CASE("host memory is used in place, and can be bound again at every run") {
  Runner runner = runner_on_cpu(squaring());
  runner.forbid_copies();
  for (const double value : {1, 2, 3}) {
    const AnyTensor x = floats({2}, {value, -1});
    Tensor<float> y({2});
    require(runner.bind("x", x));
    require(runner.bind("y", y));
    CHECK(why_copied(runner, "x") + why_copied(runner, "y") == "");
    require(runner.run());
    CHECK(elements_of(y) == Numbers{value * value, 1});
    CHECK(checked(runner.binding("x")).source == MemorySource::caller_buffer);
  }
}

TEST_CASE("an input that overlaps an output is copied, and says so") {
  Runner runner = runner_on_cpu(squaring());
  float memory[] = {2, 3, 4, 5};
  require(runner.bind("x", TensorView(memory, {3})));
  require_error(runner.binding("y"), ErrorCode::invalid_argument, "not bound");
  require(runner.bind("y", TensorView(memory + 1, {3})));
  CHECK(why_copied(runner, "x") == "it overlaps an output");
  runner.forbid_copies();
  require_error(runner.run(), ErrorCode::unsupported, "copies are forbidden, but input 'x' needs one");
  CHECK(Numbers(memory, memory + 4) == Numbers{2, 3, 4, 5});
  runner.forbid_copies(false);
  require(runner.run());
  CHECK(Numbers(memory, memory + 4) == Numbers{2, 4, 9, 16});
}

TEST_CASE("a failed run leaves an input that shares an output's memory as it was") {
  float memory[] = {1, 2};
  Tensor<float> wrong({2});
  Case g;
  const ValueId x = g.input("x", DataType::f32, {unknown_dim});
  g.output("y", g.add(op::Binary{}, {x, x}));
  g.output("z", g.add(op::Binary{BinaryFunction::mul}, {x, x}));
  Runner runner = runner_on_cpu(g.built());
  require(runner.bind("x", TensorView(memory, {2})));
  require(runner.bind("y", TensorView(memory, {2})));
  require(runner.bind("z", TensorView(memory + 1, {1})));
  require_error(runner.run(), ErrorCode::invalid_argument, "output 'y' overlaps output 'z'");
  require(runner.bind("z", TensorView(wrong.data(), {1})));
  require_error(runner.run(), ErrorCode::invalid_argument, "this run gives [2]");
  CHECK(Numbers(memory, memory + 2) == Numbers{1, 2});
}

TEST_CASE("an input that is passed straight on is copied, and says so") {
  Case g;
  g.output("y", g.input("x", DataType::f32, {2}));
  Runner runner = runner_on_cpu(g.built());
  const AnyTensor x = floats({2}, {1, 2});
  Tensor<float> y({2});
  require(runner.bind("x", x));
  require(runner.bind("y", y));
  CHECK(why_copied(runner, "x") == "the model passes it on as it is");
  CHECK(checked(runner.binding("y")).copies);
}

TEST_CASE("an input that ends at an unmapped page is copied for a step that reads past it, and says so") {
  Case g;
  g.output("y",
           g.add(op::Conv{}, {g.input("x", DataType::f32, {1, 5, 5, 3}), g.random_constant({7, 1, 1, 3})}));
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  auto* pages = static_cast<char*>(
      ::mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(::mprotect(pages + page, page, PROT_NONE) == 0);
  const AnyView x(DataType::f32, {1, 5, 5, 3}, pages + page - 75 * sizeof(float));
  for (const std::string gemm : {"own", "xnnpack"}) {
    const Result<Model> model = shared_runtime().load(g.built(), only_on("cpu").set("cpu.gemm", gemm));
    if (!model && model.error().message.find("built without XNNPACK") != std::string::npos) continue;
    Runner runner = checked(checked(model).runner());
    require(runner.bind("x", x));
    require(runner.run());
    CHECK(why_copied(runner, "x") == (gemm == "own" ? "" : "a step reads past its end"));
    runner.forbid_copies();
    CHECK(runner.run().ok() == (gemm == "own"));
  }
  ::munmap(pages, 2 * page);
}

TEST_CASE("a branch writes straight to the caller's memory, which is known after a run") {
  Case g;
  const auto branch = std::make_shared<const Graph>(squaring());
  const ValueId condition = g.input("c", DataType::boolean, {});
  g.output("y", g.add(op::If{branch, branch}, {condition, g.input("x", DataType::f32, {unknown_dim})}));
  Runner runner = runner_on_cpu(g.built());
  const AnyTensor yes = tensor_of(DataType::boolean, {}, {1});
  const AnyTensor x = floats({2}, {2, 3});
  Tensor<float> y({2});
  require(runner.bind("c", yes));
  require(runner.bind("x", x));
  require(runner.bind("y", y));
  require_error(runner.binding("y"), ErrorCode::unavailable, "after a run");
  require(runner.run());
  CHECK(elements_of(y) == Numbers{4, 9});
  CHECK(why_copied(runner, "x") + why_copied(runner, "y") == "");
}

TEST_CASE("a dma-buf is mapped, synchronised around each run, and let go") {
  const SharedPage page;
  const std::ptrdiff_t descriptors = open_descriptors();
  {
    Runner runner = runner_on_cpu(squaring());
    runner.forbid_copies();
    for (const double value : {2, 3}) {
      page.write({value, 5}, 8);
      require(runner.bind("x", page.tensor(2, 8)));
      require(runner.bind("y", page.tensor(2, SharedPage::bytes - 8)));
      syncs.emplace();
      require(runner.run());
      CHECK(*std::exchange(syncs, {}) == std::vector<std::uint64_t>{DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ,
                                                                    DMA_BUF_SYNC_START | DMA_BUF_SYNC_RW,
                                                                    DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ,
                                                                    DMA_BUF_SYNC_END | DMA_BUF_SYNC_RW});
      CHECK(page.read(2, SharedPage::bytes - 8) == Numbers{value * value, 25});
      CHECK(elements_of(checked(runner.output("y"))) == Numbers{value * value, 25});
    }
    CHECK(checked(runner.binding("y")).source == MemorySource::dma_buf);

    require(runner.bind("y", page.tensor(2, 12)));
    require_error(runner.output("y"), ErrorCode::invalid_argument, "bound again");
    CHECK(why_copied(runner, "x") == "it overlaps an output");

    require(runner.bind("y", page.tensor(3, 64)));
    syncs.emplace();
    require_error(runner.run(), ErrorCode::invalid_argument, "this run gives [2]");
    CHECK(std::exchange(syncs, {})->size() == 4);
  }
  CHECK(open_descriptors() == descriptors);
}

TEST_CASE("memory that cannot be imported is refused by name, and the earlier binding stands") {
  const SharedPage page;
  Runner runner = runner_on_cpu(squaring());
  page.write({3});
  require(runner.bind("x", page.tensor(1)));

  require_error(runner.bind("x", page.tensor(1025)), ErrorCode::invalid_argument, "too short");
  require_error(runner.bind("x", page.tensor(1, SIZE_MAX - 3)), ErrorCode::invalid_argument, "too short");
  require_error(runner.bind("x", page.tensor(1, 2)), ErrorCode::invalid_argument, "misaligned");
  require_error(runner.bind("x", dma_buf_tensor(-1, DataType::f32, {1})), ErrorCode::invalid_argument,
                "descriptor -1");
  ExternalTensor other = page.tensor(1);
  other.source = MemorySource::dma_buf_protected;
  require_error(runner.bind("x", other), ErrorCode::unsupported, "protected");
  other.source = MemorySource::other;
  require_error(runner.bind("x", other), ErrorCode::unsupported, "its source");
  other.source = MemorySource::device;
  other.backend = "opencl";
  require_error(runner.bind("x", other), ErrorCode::unsupported, "does not run on a device");

  const int read_only =
      ::open(detail::text("/proc/self/fd/", page.descriptor()).c_str(), O_RDONLY | O_CLOEXEC);
  require_error(runner.bind("y", dma_buf_tensor(read_only, DataType::f32, {1})), ErrorCode::unsupported,
                "cannot be mapped for writing");
  ::close(read_only);

  require(runner.run());
  CHECK(elements_of(checked(runner.output(0))) == Numbers{9});
}

TEST_CASE("a back end's own allocators come before the general ones") {
  Case g;
  g.expose(
      g.add(op::Softmax{}, {g.add(op::MatMul{}, {g.random_input({9, 64}), g.random_constant({64, 32})})}));
  for (const std::string& backend : built_backends()) {
    if (backend == "reference") continue;
    INFO(backend);
    std::vector<std::byte> buffer(1 << 20);
    const TrackingAllocator general;
    const TrackingAllocator unused;
    const TrackingAllocator weights;
    const TrackingAllocator activations(buffer.size(), ArenaAllocator(buffer));
    Options options = only_on(backend);
    options.allocators.weights = general;
    options.backend_allocators = {{backend, MemoryRole::weights, weights},
                                  {backend, MemoryRole::activations, activations},
                                  {"reference", MemoryRole::weights, unused}};
    {
      const Model model = checked(shared_runtime().load(g.built(), options));
      CHECK(relative_error(checked(model.run({{"input0", g.fed()[0]}}))[0], checked(g.oracle())[0]) < 1e-5);
      CHECK(weights.usage().bytes >= sizeof(float) * 64 * 32);
      CHECK(activations.usage().bytes >= sizeof(float) * 9 * 32);
    }
    CHECK(general.usage().allocations + unused.usage().allocations == 0);
    CHECK(weights.usage().bytes + activations.usage().bytes == 0);

    options.backend_allocators = {{backend, MemoryRole::weights, TrackingAllocator(100)}};
    const Result<Model> refused = shared_runtime().load(g.built(), options);
    REQUIRE(!refused.ok());
    CHECK(refused.error().message.find("could not allocate") != std::string::npos);
  }
  Options options;
  options.backend_allocators = {{"cpuu", MemoryRole::weights, {}}};
  require_error(shared_runtime().load(g.built(), options), ErrorCode::invalid_option, "did you mean 'cpu'");
}

}  // namespace
}  // namespace inlay::test
