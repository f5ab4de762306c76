#if !defined(_WIN32)
#include <sys/resource.h>
#endif
#include <unistd.h>

#include <thread>

#include <inlay/backend/backend.hpp>
#include <inlay/cache.hpp>
#include <inlay/detail/backend/reference.hpp>
#include <inlay/memory/policies.hpp>
#include <inlay/ops/control.hpp>

#include "src/formats/inlay/container.hpp"
#include "src/platform/file.hpp"
#include "tests/cache/stored.hpp"

namespace inlay::test {
namespace {

using detail::platform::File;

struct Cached {
  Folder folder;
  Options options{.cache_dir = folder / "cache"};
  Runtime runtime = checked(Runtime::create());
  Case model = two_layers();

  /// Every load is also run, and its answers checked.
  Model load(const Case& g) {
    Model loaded = checked(runtime.load(g.built(), options));
    check_answers(loaded, g, options.precision == Precision::bf16 ? 1e-2 : 1e-5);
    return loaded;
  }
  Model load() { return load(model); }

  fs::path entry() const {
    std::vector<fs::path> files = files_in(options.cache_dir);
    // There, an entry that was replaced stays under another name until it is closed.
    if (on_windows) std::erase_if(files, [](const fs::path& file) { return file.extension() == ".purged"; });
    REQUIRE(files.size() == 1);
    return files[0];
  }

  void edit_prepared_header(void (*edit)(detail::store::SectionHeader&)) const {
    std::vector<std::byte> bytes = bytes_in(entry());
    for (auto section : checked(detail::store::read_sections({bytes}))) {
      if (section.header.kind != detail::store::SectionKind::prepared) continue;
      edit(section.header);
      std::memcpy(&bytes[section.offset], &section.header, sizeof section.header);
    }
    detail::store::reseal(bytes);
    overwrite(entry(), bytes);
  }
};

TEST_CASE_METHOD(Cached, "a second load maps the packed weights, which are stored once and privately") {
  const TrackingAllocator weights;
  options.allocators.weights = weights;
  const Model first = load();
  check_use(first, CacheUse::miss, "no entry");
  const std::size_t packed = weights.usage().bytes;
  CHECK(packed >= 2 * 32768);
  CHECK(fs::file_size(entry()) < packed + 4096);
  CHECK(is_private(options.cache_dir));
  CHECK(is_private(entry().string()));

  const Model second = load();
  check_use(second, CacheUse::hit);
  CHECK(weights.usage().bytes == packed);
  CHECK(second.info().memory.weight_bytes == first.info().memory.weight_bytes);
  CHECK(second.info().nodes[0].backend == "cpu");
  check_use(checked(runtime.load(model.built())), CacheUse::off);
}

TEST_CASE_METHOD(Cached, "the key covers weights, shapes and options, but not their order") {
  model = two_layers(1, true);
  load();
  check_use(load(two_layers(2, true)), CacheUse::miss);
  const Options plain = options;
  for (const char* json :
       {R"({"shapes": {"input0": [3, 64]}})", R"({"precision": "fp16"})", R"({"precision": "bf16"})",
        R"({"rewrite": false})", R"({"cpu": {"isa": "baseline"}})", R"({"backends": ["reference"]})",
        R"({"cpu": {"exclude": ["MatMul"]}})"}) {
    INFO(json);
    options = checked(plain.with(json));
    check_use(load(), CacheUse::miss);
    check_use(load(), CacheUse::hit);
  }
  options = Options(plain).set("cpu.threads", 1).set("cpu.gemm", "own");
  load();
  options = Options(plain).set("cpu.gemm", "own").set("cpu.threads", 1);
  options.name = "renamed";
  check_use(load(), CacheUse::hit);
}

TEST_CASE_METHOD(Cached, "a damaged, cut, grown or stale entry is a miss with its reason, and is rebuilt") {
  load();
  const std::vector<std::byte> whole = bytes_in(entry());
  const auto spoiled = [&](std::span<const std::byte> bytes, const char* reason) {
    overwrite(entry(), bytes);
    check_use(load(), CacheUse::miss, reason);
    CHECK(bytes_in(entry()) == whole);
  };
  for (std::size_t at = 0; at < whole.size(); at += at < 512 ? 7 : 1999) {
    std::vector<std::byte> flipped = whole;
    flipped[at] ^= std::byte{0x40};
    spoiled(flipped, "damaged");
  }
  for (const std::size_t size : {std::size_t{0}, std::size_t{63}, whole.size() / 2, whole.size() - 1})
    spoiled(std::span(whole).first(size), "cut short");
  std::vector<std::byte> grown = whole;
  grown.resize(whole.size() + 64);
  spoiled(grown, "should have");

  edit_prepared_header([](detail::store::SectionHeader& header) { ++header.build; });
  CHECK(checked(list_cache(options.cache_dir))[0].problem.find("another build") != std::string::npos);
  check_use(load(), CacheUse::miss, "another build");
  let_everyone_write(entry().string());
  check_use(load(), CacheUse::miss, "another user");
  check_use(load(), CacheUse::hit);
}

TEST_CASE_METHOD(Cached, "weights that a subgraph packs and something else reads are kept") {
  Case g;
  const ValueId weights = g.random_constant({80, 80});
  const auto branch = [&](const Op& operation) {
    GraphBuilder b;
    const ValueId x = b.input("x", DataType::f32, {80, 80});
    b.output("y", b.add(operation, {x, b.constant(g[weights])}));
    return std::make_shared<const Graph>(checked(std::move(b).finish()));
  };
  const ValueId x = g.random_input({80, 80});
  for (const double condition : {0, 1}) {
    const ValueId choice = g.fed_input(tensor_of(DataType::boolean, {}, {condition}));
    g.expose(g.add(op::If{branch(op::MatMul{}), branch(op::Binary{})}, {choice, x}));
  }
  check_use(load(g), CacheUse::miss);
  check_use(load(g), CacheUse::hit);
}

TEST_CASE_METHOD(Cached, "a model loads from its token alone") {
  require_error(runtime.load_cached(options), ErrorCode::invalid_option, "cache.token");
  options.cache_token = CacheToken{1, 2, 3};
  require_error(runtime.load_cached(options), ErrorCode::not_found, "no entry");

  // The rewrites assume that the two inputs have as many rows.
  Case g;
  const std::int64_t rows = g.dimension("rows");
  const ValueId x = g.input("x", DataType::f32, {rows, 64});
  const ValueId product = g.add(op::MatMul{}, {x, g.random_constant({64, 128})});
  g.expose(g.add(op::Binary{}, {product, g.input("y", DataType::f32, {rows, 128})}));
  const Model original = checked(runtime.load(g.built(), options));
  const auto agrees = [&](const Model& loaded, std::int64_t y_rows) {
    const AnyTensor a = random_tensor(DataType::f32, {3, 64}, 1);
    const AnyTensor b = random_tensor(DataType::f32, {y_rows, 128}, 2);
    const std::vector<NamedInput> inputs = {{"x", a}, {"y", b}};
    return relative_error(checked(loaded.run(inputs))[0], checked(original.run(inputs))[0]) == 0;
  };
  {
    const Model alone = checked(runtime.load_cached(options));
    check_use(alone, CacheUse::hit);
    CHECK(alone.info().name == "graph");
    CHECK(alone.inputs()[0].dimension_names[0] == "rows");
    CHECK(agrees(alone, 3));
    CHECK(agrees(alone, 1));
  }

  edit_prepared_header([](detail::store::SectionHeader& header) { ++header.build; });
  const Model rebuilt = checked(runtime.load_cached(options));
  check_use(rebuilt, CacheUse::miss, "another build");
  CHECK(agrees(rebuilt, 3));
  check_use(checked(runtime.load_cached(options)), CacheUse::hit);

  fs::resize_file(entry(), 100);
  require_error(runtime.load_cached(options), ErrorCode::not_found, "cut short");
}

TEST_CASE_METHOD(Cached, "a token stands for the file, unless the file at hand is another") {
  const auto from_file = [&](const Case& g) {
    require(checked(runtime.load(g.built())).save(folder / "model.inlay", {.prepared = false}));
    return checked(runtime.load(folder / "model.inlay", options));
  };
  options = checked(options.with(R"({"cache": {"token": ")" + std::string(63, '0') + R"(F"}})"));
  CHECK(options.cache_token.value_or(CacheToken{})[31] == 15);
  check_use(from_file(model), CacheUse::miss);
  check_use(from_file(model), CacheUse::hit);
  const Model retrained = from_file(two_layers(2));
  check_use(retrained, CacheUse::miss, "another model");
  check_answers(retrained, two_layers(2));
  check_use(load(), CacheUse::miss, "another model");
  check_use(load(), CacheUse::hit);
  check_use(load(two_layers(2)), CacheUse::miss, "another model");

  Case other;
  other.expose(other.add(op::Unary{Activation::relu()}, {other.random_input({4})}));
  const Model replaced = from_file(other);
  check_use(replaced, CacheUse::miss, "another model");
  check_answers(replaced, other);
  require_error(options.with(R"({"cache": {"token": "abc"}})"), ErrorCode::invalid_option, "64 hexadecimal");
}

TEST_CASE_METHOD(Cached, "descriptors stand in for the model and for the cache") {
  require(checked(runtime.load(model.built())).save(folder / "model.inlay", {.prepared = false}));
  const bool in_folder = GENERATE(false, true);
  fs::create_directory(folder / "open");
  const File cache(in_folder ? open_descriptor(folder / "open", OpenFor::reading)
                             : open_descriptor(folder / "entry", OpenFor::both));
  options = {.cache_fd = cache.descriptor(), .cache_token = CacheToken{9}};
  for (const CacheUse use : {CacheUse::miss, CacheUse::hit}) {
    const Model loaded = checked(runtime.load(
        FileDescriptor{File(open_descriptor(folder / "model.inlay", OpenFor::reading)).descriptor()},
        options));
    check_use(loaded, use);
    check_answers(loaded, model);
  }
  CHECK(::lseek(cache.descriptor(), 0, SEEK_CUR) == 0);
  const Model alone = checked(runtime.load_cached(options));

  options.cache_token = CacheToken{10};
  require_error(runtime.load_cached(options), ErrorCode::not_found, "token alone");
  check_use(load(two_layers(2)), CacheUse::miss);
  check_answers(alone, model);
  require_error(runtime.load(FileDescriptor{-1}), ErrorCode::io, "descriptor -1");
}

TEST_CASE_METHOD(Cached, "a cache that cannot be used never fails a load") {
  overwrite(folder / "file", {});
  SECTION("a descriptor in the wrong mode") {
    for (const auto& [use, reason] : {std::pair{OpenFor::reading, "not open for writing"},
                                      {OpenFor::writing, "not open for reading"},
                                      {OpenFor::appending, "appending"}}) {
      const File file(open_descriptor(folder / "file", use));
      options.cache_fd = file.descriptor();
      check_use(load(), CacheUse::miss, reason);
    }
    check_use(load(), CacheUse::miss, "not open");
    int ends[2] = {};
    open_pipe(ends);
    const File reading(ends[0]);
    const File writing(ends[1]);
    options.cache_fd = reading.descriptor();
    check_use(load(), CacheUse::miss, "neither");
  }
  SECTION("a folder that cannot be made") {
    options.cache_dir = folder / "file/cache";
    // Windows takes a path through a file for one that is missing.
    check_use(load(), CacheUse::miss, on_windows ? "cannot make the cache folder" : "Not a directory");
  }
#if !defined(_WIN32)
  SECTION("no room") {
    rlimit before{};
    REQUIRE(::getrlimit(RLIMIT_FSIZE, &before) == 0);
    const rlimit small{1000, before.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_FSIZE, &small) == 0);
    const Result<Model> loaded = runtime.load(model.built(), options);
    REQUIRE(::setrlimit(RLIMIT_FSIZE, &before) == 0);
    check_use(checked(loaded), CacheUse::miss, "not written");
    check_answers(*loaded, model);
    CHECK(files_in(options.cache_dir).empty());
  }
#endif
}

TEST_CASE_METHOD(Cached, "the least recently used entries make room") {
  load(two_layers(1));
  const std::uint64_t size = fs::file_size(entry());
  options.cache_max_bytes = 2 * size + size / 2;
  load(two_layers(2));
  check_use(load(two_layers(1)), CacheUse::hit);
  load(two_layers(3));
  CHECK(files_in(options.cache_dir).size() == 2);
  check_use(load(two_layers(1)), CacheUse::hit);
  check_use(load(two_layers(3)), CacheUse::hit);
  check_use(load(two_layers(2)), CacheUse::miss);

  options.cache_max_bytes = size / 2;
  check_use(load(two_layers(4)), CacheUse::miss, "cache.max_bytes");
  CHECK(files_in(options.cache_dir).empty());
}

TEST_CASE_METHOD(Cached, "purging takes Inlay's files alone, and spares loaded models") {
  load();
  std::optional<Model> mapped = load();
  const std::string like_ours = "inlay-" + std::string(32, 'a');
  const fs::path cache = options.cache_dir;
  for (const std::string& name :
       {std::string("notes.txt"), std::string("inlay-mine.entry"), like_ours + ".entry.bak"})
    overwrite(cache / name, {});
  fs::create_directory(cache / (like_ours + ".entry"));
  // Links take a privilege on Windows.
  if (!on_windows) fs::create_symlink("notes.txt", cache / (like_ours + ".purged"));
  overwrite(cache / (like_ours + ".draft"), {});

  const std::vector<CacheEntry> entries = checked(list_cache(options.cache_dir));
  REQUIRE(entries.size() == 1);
  CHECK(entries[0].model == "graph");
  CHECK(entries[0].problem.empty());
  const CachePurge purge = checked(purge_cache(options.cache_dir));
  CHECK(checked(list_cache(options.cache_dir)).empty());
  CHECK(purge.files == 2);
  CHECK(purge.bytes == entries[0].bytes);
  purge.deleted.wait();
  check_answers(*mapped, model);
  // Windows may keep a file's name until it is closed.
  if (on_windows) mapped.reset();
  CHECK(files_in(cache).size() == (on_windows ? 4 : 5));
  check_use(load(), CacheUse::miss);
  require_error(purge_cache(folder / "absent"), ErrorCode::not_found, "absent");
}

TEST_CASE_METHOD(Cached, "threads may fill one cache at once") {
  const Graph graph = model.built();
  std::vector<std::optional<Result<Model>>> loads(6);
  {
    std::vector<std::jthread> threads;
    for (auto& loaded : loads) threads.emplace_back([&] { loaded.emplace(runtime.load(graph, options)); });
  }
  for (const auto& loaded : loads) check_answers(checked(loaded.value_or(Error{})), model);
  CHECK(fs::exists(entry()));
  check_use(load(), CacheUse::hit);
}

struct Accelerator {
  std::string version = "1";
  bool fails = false;
  int fills = 0;
  int compiles = 0;
};

/// Runs products as the reference back end does, and counts the work that a store should spare it.
class CountingTarget final : public Target {
 public:
  CountingTarget(Accelerator& device, Settings& settings)
      : device_(device),
        store_(settings.store()),
        plain_(checked(detail::make_reference_backend()->open(settings))) {}

  Status supports(const Graph& graph, const Node& node) const override {
    return plain_->supports(graph, node);
  }
  std::string fingerprint() const override { return device_.version; }
  Result<std::vector<Unit>> prepare(Region& region) override {
    if (device_.fails) return fail(ErrorCode::device, "no room");
    INLAY_ASSIGN(const Memory memory, region.pack(100, [&](void* to) {
      ++device_.fills;
      std::memset(to, 7, 100);
    }));
    CHECK(memory.buffer.host<char>()[99] == 7);
    CHECK(reinterpret_cast<std::uintptr_t>(memory.buffer.host()) % host_alignment == 0);
    if (store_ == nullptr || !store_->find("blob")) {
      ++device_.compiles;
      if (store_ != nullptr) store_->keep("blob", detail::store::bytes_of("compiled"));
    }
    return plain_->prepare(region);
  }

 private:
  Accelerator& device_;
  Store* store_;
  std::unique_ptr<Target> plain_;
};

struct CountingBackend final : Backend {
  std::string id() const override { return "npu"; }
  std::vector<DeviceInfo> devices() override { return {}; }
  Result<std::unique_ptr<Target>> open(Settings& settings) override {
    return std::make_unique<CountingTarget>(device, settings);
  }
  Accelerator device;
};

TEST_CASE_METHOD(Cached, "a back end gets back what it stored under the same fingerprint") {
  const auto backend = std::make_shared<CountingBackend>();
  Accelerator& device = backend->device;
  require(runtime.add_backend(backend));
  options.backends = {"npu"};
  const auto work = [&] {
    return std::pair(std::exchange(device.fills, 0), std::exchange(device.compiles, 0));
  };
  const Model first = load();
  CHECK(first.info().nodes[0].backend == "npu");
  CHECK(work() == std::pair(1, 1));
  check_use(load(), CacheUse::hit);
  CHECK(work() == std::pair(0, 0));

  SECTION("in a .inlay file too") {
    require(first.save(folder / "model.inlay"));
    work();
    options.cache_dir.clear();
    CHECK(checked(runtime.load(folder / "model.inlay", options)).info().precompiled);
    CHECK(work() == std::pair(0, 0));
    options.trust_prepared = false;
    CHECK_FALSE(checked(runtime.load(folder / "model.inlay", options)).info().precompiled);
    CHECK(work() == std::pair(1, 1));
  }
  SECTION("and not under another") {
    device.version = "2";
    check_use(load(), CacheUse::miss, "back end 'npu' was open on 1, and is now open on 2");
    CHECK(work() == std::pair(1, 1));
  }
  SECTION("nor without one") {
    device.version = "";
    load();
    check_use(load(), CacheUse::hit);
    CHECK(work() == std::pair(2, 2));
  }
  SECTION("and is given its nodes back once it works again") {
    device.fails = true;
    CHECK(load().info().nodes[0].backend == "cpu");
    check_use(load(), CacheUse::hit);
    device.fails = false;
    CHECK(load().info().nodes[0].backend == "npu");
  }
}

TEST_CASE("a model tells its memory needs without allocating them") {
  const Case g = two_layers(1, true);
  const TrackingAllocator tracked;
  const Options options{.shapes = {{"input0", {100, 64}}}, .allocators = {tracked, tracked, tracked}};
  const Runtime runtime = checked(Runtime::create());
  const MemoryNeeds needs = checked(runtime.memory_needs(g.built(), options));
  CHECK(tracked.usage().peak_bytes == 0);
  CHECK(needs.weight_bytes >= 2 * 32768);
  CHECK(needs.arena_bytes >= 100 * 128 * 4);
  const MemoryNeeds loaded = checked(runtime.load(g.built(), options)).info().memory;
  CHECK(tracked.usage().peak_bytes >= needs.weight_bytes);
  CHECK(needs.weight_bytes == loaded.weight_bytes);
  CHECK(needs.arena_bytes == loaded.arena_bytes);
  CHECK(needs.scratch_bytes == loaded.scratch_bytes);
  require_error(runtime.memory_needs("absent.onnx", options), ErrorCode::not_found, "absent.onnx");
}

}  // namespace
}  // namespace inlay::test
