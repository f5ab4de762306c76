// What a chain asks of the driver, against a stand-in that runs nothing.

#include <cstring>
#include <map>
#include <set>

#include "src/backends/opencl/exec/launch.hpp"
#include "src/backends/opencl/nvidia/chain.hpp"
#include "src/backends/opencl/nvidia/profile.hpp"
#include "tests/backends/opencl/nvidia/sample_ptx.hpp"
#include "tests/support/catch.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

constexpr int units = 4;

struct FakeKernel {
  std::string name;
  std::map<cl_uint, std::vector<std::byte>> arguments;
  std::size_t items = 0;

  template <class T>
  T argument(cl_uint position) const {
    T value{};
    std::memcpy(static_cast<void*>(&value), arguments.at(position).data(), arguments.at(position).size());
    return value;
  }
};

struct Driver {
  std::vector<FakeKernel> enqueued;
  std::map<cl_mem, int> retained;
  int builds = 0;
  bool refuses_binaries = false;
  cl_uint gave_up = 0;

  std::string order() const {
    std::string names;
    for (const FakeKernel& kernel : enqueued) names += kernel.name + " ";
    return names;
  }
};

Driver driver;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

FakeKernel& fake(cl_kernel kernel) { return *reinterpret_cast<FakeKernel*>(kernel); }

Api stand_in() {
  Api api;
  api.clCreateProgramWithSource = [](auto...) { return reinterpret_cast<cl_program>(&driver); };
  api.clCreateProgramWithBinary = [](auto, auto, auto, auto, auto, auto, cl_int* code) {
    *code = driver.refuses_binaries ? CL_INVALID_BINARY : CL_SUCCESS;
    return reinterpret_cast<cl_program>(&driver.builds);
  };
  api.clBuildProgram = [](auto...) { return ++driver.builds, CL_SUCCESS; };
  api.clReleaseProgram = [](auto) { return CL_SUCCESS; };
  api.clGetProgramInfo = [](auto, cl_program_info what, auto, void* to, auto) {
    const std::string ptx = sample_ptx("k") + sample_ptx("late") + sample_token_ptx("token");
    if (what == CL_PROGRAM_BINARY_SIZES) *static_cast<std::size_t*>(to) = ptx.size();
    if (what == CL_PROGRAM_BINARIES) ptx.copy(*static_cast<char**>(to), ptx.size());
    return CL_SUCCESS;
  };
  api.clCreateKernel = [](auto, const char* name, auto) {
    return reinterpret_cast<cl_kernel>(new FakeKernel{name});
  };
  api.clReleaseKernel = [](cl_kernel kernel) { return delete &fake(kernel), CL_SUCCESS; };
  api.clSetKernelArg = [](cl_kernel kernel, cl_uint position, std::size_t size, const void* value) {
    const auto* bytes = static_cast<const std::byte*>(value);
    fake(kernel).arguments[position].assign(bytes, bytes + size);
    return CL_SUCCESS;
  };
  api.clEnqueueNDRangeKernel = [](auto, cl_kernel kernel, auto, auto, const std::size_t* items, auto...) {
    driver.enqueued.emplace_back(fake(kernel)).items = items[0];
    return CL_SUCCESS;
  };
  api.clEnqueueReadBuffer = [](auto, auto, auto, std::size_t offset, auto, void* to, auto...) {
    if (offset == offsetof(ChainCounts, gave_up)) *static_cast<cl_uint*>(to) = driver.gave_up;
    return driver.enqueued.push_back({"read"}), CL_SUCCESS;
  };
  api.clEnqueueWriteBuffer = [](auto...) { return driver.enqueued.push_back({"write"}), CL_SUCCESS; };
  api.clEnqueueCopyBuffer = [](auto...) { return driver.enqueued.push_back({"copy"}), CL_SUCCESS; };
  api.clFinish = [](auto) { return driver.enqueued.push_back({"finish"}), CL_SUCCESS; };
  api.clRetainMemObject = [](cl_mem buffer) { return ++driver.retained[buffer], CL_SUCCESS; };
  api.clReleaseMemObject = [](cl_mem buffer) { return --driver.retained[buffer], CL_SUCCESS; };
  return api;
}

DeviceProfile hopper() {
  DeviceProfile device{.compute_units = units, .max_group_size = 1024, .max_group_extent = {1024, 1, 1}};
  amend_for_nvidia(device, {.compute_capability = 90});
  return device;
}

class Rig {
 public:
  explicit Rig(std::uint32_t patience = UINT32_MAX) {
    driver = {};
    queue.use_batcher(std::make_unique<Chain>(*context_, chained_, Memory{buffer(99)}, ChainRules{patience}));
  }

  Buffer buffer(std::size_t index) { return {&buffers_.at(index), 8 * index}; }
  Launch launch(int number, std::int64_t groups = 1, const char* name = "k") {
    Launch made(*context_, program_, name);
    made.args(Slot::input(0), number, cl_int4{}).over({64 * groups}, {64});
    return made;
  }
  /// Its second buffer is `weights`, and its sizes are all `size`.
  Launch token_launch(std::size_t weights, int size) {
    std::array<int, 32> sizes{};
    sizes.fill(size);
    Launch made(*context_, program_, "token");
    made.bundle({Slot::input(0), Slot::fixed(buffer(weights))}).args(sizes).over({64}, {64});
    return made;
  }
  void enqueue(Launch& launch, std::size_t input = 0) {
    const Buffer inputs[] = {buffer(input)};
    REQUIRE(launch.enqueue(queue, {.inputs = inputs}).ok());
  }
  void enqueue(Launch&& launch, std::size_t input = 0) { enqueue(launch, input); }
  /// A whole run, whose launches are then forgotten.
  void run(int launches, Chain::Run kind = Chain::Run::real) {
    for (int number = 0; number < launches; ++number) enqueue(launch(number));
    REQUIRE(queue.send_held().ok());
    queue.batcher()->end_run(kind);
    last_run = std::exchange(driver.enqueued, {}).size();
  }

 private:
  std::shared_ptr<Context> context_ = std::make_shared<Context>(stand_in(), hopper(), nullptr);
  Program program_ = context_->program(Source("trial.cl")).value();
  ChainProgram chained_;
  std::array<char, 100> buffers_{};

 public:
  Queue queue{context_, nullptr};
  std::size_t last_run = 0;
};

template <class T>
T read(const ChainTable& table, std::size_t place) {
  T value{};
  std::memcpy(static_cast<void*>(&value), reinterpret_cast<const std::byte*>(&table) + place, sizeof value);
  return value;
}

TEST_CASE("the first real run settles the chain program, and later kernels stay out of it") {
  Rig rig;
  rig.run(10, Chain::Run::abandoned);
  CHECK(driver.builds == 0);
  rig.run(10, Chain::Run::rehearsed);
  CHECK(driver.builds == 1);
  rig.run(10);
  CHECK(rig.last_run == 10);
  CHECK(driver.builds == 1);
  rig.run(10);
  CHECK(rig.last_run == 1);

  for (const char* name : {"k", "k", "late", "late", "k"}) rig.enqueue(rig.launch(0, 1, name));
  REQUIRE(rig.queue.finish().ok());
  rig.queue.batcher()->end_run(Chain::Run::real);
  CHECK(driver.order() == "chain late late k finish ");
  CHECK(driver.builds == 1);
}

TEST_CASE("no chain is started while the device has enough to do") {
  Rig rig;
  rig.run(10);
  const auto [nanoseconds, order] = GENERATE(table<double, const char*>({
      {5000, "chain k chain finish "},
      {30000, "chain k k k k k chain finish "},
  }));
  for (int number = 0; number < 2; ++number) rig.enqueue(rig.launch(number));
  Launch long_one = rig.launch(0);
  rig.enqueue(long_one.lasts(nanoseconds).mark_long(true));
  for (int number = 0; number < 8; ++number) rig.enqueue(rig.launch(number));
  REQUIRE(rig.queue.finish().ok());
  CHECK(driver.order() == order);
}

TEST_CASE("a short model, or a driver that refuses the program, keeps ordinary launches") {
  const bool refuses = GENERATE(false, true);
  Rig rig;
  driver.refuses_binaries = refuses;
  rig.run(refuses ? 20 : 5);
  rig.run(20);
  CHECK(rig.last_run == 20);
  CHECK(driver.builds == 0);
}

TEST_CASE("a chain's table gives each entry whole waves, its arguments and its buffers") {
  Rig rig;
  rig.run(10);
  rig.enqueue(rig.launch(7, 3), 1);
  rig.enqueue(rig.launch(8, 4 * units + 1), 2);
  rig.enqueue(rig.launch(9, 1), 1);
  CHECK(driver.retained[cl_memory(rig.buffer(1))] == 1);
  REQUIRE(rig.queue.send_held().ok());
  CHECK(driver.retained[cl_memory(rig.buffer(1))] == 0);

  REQUIRE(driver.order() == "chain ");
  const FakeKernel& chain = driver.enqueued[0];
  const auto table = chain.argument<ChainTable>(chain_handles);
  CHECK(chain.items == task_size * resident_waves * units);
  CHECK(table.last_task == 4 * units - 1);
  CHECK(table.ready_tasks == units);
  CHECK(table.full_roll == units * 0x10001);
  CHECK(chain.argument<cl_mem>(0) == cl_memory(rig.buffer(99)));
  CHECK(table.waves[1] == table.waves[2]);
  for (const auto [wave, number, input, per_task] : {std::array{0, 7, 1, 1}, {1, 8, 2, 4}, {3, 9, 1, 1}}) {
    const auto entry = read<ChainEntry>(table, table.waves[wave]);
    const std::size_t arguments = table.waves[wave] + sizeof entry;
    CHECK(static_cast<int>(entry.first_task) == wave * units);
    CHECK(static_cast<int>(entry.groups_per_task) == per_task);
    CHECK(entry.tasks * entry.groups_per_task >= entry.groups);
    CHECK(chain.argument<cl_mem>(read<cl_ulong>(table, arguments) / sizeof(cl_mem)) ==
          cl_memory(rig.buffer(input)));
    CHECK(read<cl_ulong>(table, arguments + 8) == rig.buffer(input).offset);
    CHECK(read<cl_int>(table, arguments + 16) == number);
  }
}

TEST_CASE("a token's entries name their buffers in bytes, and share equal sizes") {
  Rig rig;
  rig.enqueue(rig.token_launch(1, 0));
  rig.run(10);
  const int sizes[] = {7, 8, 7};
  for (const int wave : {0, 1, 2}) rig.enqueue(rig.token_launch(10 + wave, sizes[wave]), 20);
  REQUIRE(rig.queue.send_held().ok());
  REQUIRE(driver.order() == "chain ");
  const FakeKernel& chain = driver.enqueued[0];
  const auto table = chain.argument<ChainTable>(chain_handles);
  const auto shared_of = [&](int wave) { return read<ChainEntry>(table, table.waves[wave]).shared; };
  for (const int wave : {0, 1, 2}) {
    const std::size_t arguments = table.waves[wave] + sizeof(ChainEntry);
    CHECK(chain.argument<cl_mem>(read<std::uint8_t>(table, arguments)) == cl_memory(rig.buffer(20)));
    CHECK(chain.argument<cl_mem>(read<std::uint8_t>(table, arguments + 1)) ==
          cl_memory(rig.buffer(10 + wave)));
    CHECK(read<cl_ulong>(table, arguments + 16 + 8) == rig.buffer(10 + wave).offset);
    CHECK(read<int>(table, shared_of(wave) + 124) == sizes[wave]);
  }
  CHECK(shared_of(2) == shared_of(0));
}

TEST_CASE("entries that leave memory idle prefetch the large weights of later ones") {
  constexpr std::int64_t large = 12 << 20;
  Rig rig;
  rig.run(10);
  for (const int number : {0, 1, 2}) rig.enqueue(rig.launch(number).streams(rig.buffer(3), 4096), 3);
  rig.enqueue(rig.launch(3).streams(rig.buffer(32), large).streams(rig.buffer(32) + large, 2 * large), 32);
  REQUIRE(rig.queue.send_held().ok());
  const FakeKernel& chain = driver.enqueued.at(0);
  const auto table = chain.argument<ChainTable>(chain_handles);
  const auto prefetch_of = [&](int wave) { return read<ChainEntry>(table, table.waves[wave]).prefetch; };
  CHECK(prefetch_of(0).lines == 0);
  CHECK(prefetch_of(3).lines == 0);
  CHECK(prefetch_of(2).lines * 128 * units == large);
  CHECK(prefetch_of(1).lines * 128 * units == 2 * large);
  CHECK(prefetch_of(1).start * 128 == rig.buffer(32).offset + large);
  CHECK(chain.argument<cl_mem>(prefetch_of(1).handle / sizeof(cl_mem)) == cl_memory(rig.buffer(32)));
}

TEST_CASE("each chain's berths are claimed under marks of its own, one for even waves and one for odd") {
  Rig rig;
  rig.run(10);
  std::set<std::uint32_t> marks{0};
  for (int chain = 0; chain < 3; ++chain) {
    for (const int number : {0, 1}) rig.enqueue(rig.launch(number));
    REQUIRE(rig.queue.send_held().ok());
    const std::uint32_t mark = driver.enqueued.back().argument<ChainTable>(chain_handles).launch_mark;
    marks.insert({mark, mark + 1});
  }
  CHECK(marks.size() == 7);
}

TEST_CASE("a chain that gives up fails the wait for it, and later launches go by themselves") {
  Rig rig(0);
  rig.run(10);
  const auto finish_two = [&] {
    driver.enqueued.clear();
    for (const int number : {0, 1}) rig.enqueue(rig.launch(number));
    return rig.queue.finish();
  };
  CHECK(finish_two().ok());
  CHECK(driver.order() == "chain finish read ");
  driver.gave_up = UINT32_MAX;
  const Status failed = finish_two();
  REQUIRE(!failed.ok());
  CHECK(failed.error().code == ErrorCode::device);
  CHECK(finish_two().ok());
  CHECK(driver.order() == "k k finish ");
}

TEST_CASE("held launches go before all else that is enqueued") {
  Rig rig;
  rig.run(10);
  std::array<std::byte, 4> bytes{};
  const auto hold_two = [&] {
    for (const int number : {0, 1}) rig.enqueue(rig.launch(number));
  };
  hold_two();
  REQUIRE(rig.queue.read(rig.buffer(0), bytes).ok());
  hold_two();
  REQUIRE(rig.queue.write(rig.buffer(0), bytes).ok());
  hold_two();
  REQUIRE(rig.queue.copy(rig.buffer(0), rig.buffer(1), 4).ok());
  hold_two();
  REQUIRE(rig.queue
              .lend([](cl_command_queue, cl_event*) { return driver.enqueued.push_back({"lent"}), Status(); })
              .ok());
  hold_two();
  rig.enqueue(rig.launch(0, 1000));
  hold_two();
  rig.enqueue(rig.launch(0).mark_long(true));
  CHECK(driver.order() == "chain read chain write chain copy chain lent chain k chain k ");
}

TEST_CASE("a launch that is held alone keeps its buffer when it is enqueued again with another") {
  Rig rig;
  rig.run(10);
  Launch twice = rig.launch(0);
  rig.enqueue(twice, 1);
  rig.enqueue(twice, 2);
  REQUIRE(rig.queue.send_held().ok());
  REQUIRE(driver.order() == "k k ");
  CHECK(driver.enqueued[0].argument<cl_mem>(0) == cl_memory(rig.buffer(1)));
  CHECK(driver.enqueued[1].argument<cl_mem>(0) == cl_memory(rig.buffer(2)));
}

TEST_CASE("a long run is cut where buffers or waves run out, and loses no launch") {
  const int buffers = GENERATE(1, 90);
  Rig rig;
  rig.run(10);
  for (int number = 0; number < 500; ++number) rig.enqueue(rig.launch(number), number % buffers);
  REQUIRE(rig.queue.send_held().ok());
  int next = 0;
  for (const FakeKernel& chain : driver.enqueued) {
    const auto table = chain.argument<ChainTable>(chain_handles);
    for (std::size_t wave = 0; wave * units <= table.last_task; ++wave, ++next) {
      const std::size_t arguments = table.waves.at(wave) + sizeof(ChainEntry);
      REQUIRE(read<cl_int>(table, arguments + 16) == next);
      REQUIRE(chain.argument<cl_mem>(read<cl_ulong>(table, arguments) / sizeof(cl_mem)) ==
              cl_memory(rig.buffer(next % buffers)));
    }
  }
  CHECK(next == 500);
  CHECK(driver.enqueued.size() <= 25);
}

}  // namespace
}  // namespace inlay::test
