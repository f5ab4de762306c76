// What other programs do to a model's file, and what Inlay does to theirs.

#if !defined(_WIN32)
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

#include <inlay/ops/selection.hpp>

#include "src/dump/npy.hpp"
#include "src/platform/folder.hpp"
#include "src/platform/paths.hpp"
#include "src/platform/private_pages.hpp"
#include "tests/cache/stored.hpp"

namespace inlay::test {
namespace {

/// x * w + r + bias. Every run reads `bias` from where it was loaded, and a single row of `r` breaks what the
/// rewrites assume.
Case layer(std::int64_t depth, double scale) {
  Case g;
  const std::int64_t rows = g.dimension("rows");
  const ValueId product = g.add(op::MatMul{}, {g.input("x", DataType::f32, {rows, depth}),
                                               g.random_constant({depth, 2048}, -scale, scale)});
  const ValueId sum = g.add(op::Binary{}, {product, g.input("r", DataType::f32, {rows, 2048})});
  const ValueId bent = g.add(op::Unary{{UnaryFunction::sin}}, {sum});
  g.expose(g.add(op::Binary{}, {bent, g.random_constant({2048}, -scale, scale)}));
  return g;
}

Result<std::vector<double>> answer(const Model& model, std::int64_t rows_of_r) {
  const AnyTensor x = random_tensor(DataType::f32, {2, model.inputs()[0].shape[1]}, 1);
  const AnyTensor r = random_tensor(DataType::f32, {rows_of_r, 2048}, 2);
  INLAY_ASSIGN(const auto outputs, model.run({{"x", x}, {"r", r}}));
  return elements_of(outputs[0]);
}

struct TwoFiles {
  static constexpr std::int64_t small = 16;
  static constexpr std::int64_t large = 1100;

  Folder folder;
  std::string path = folder / "model.inlay";
  Runtime runtime = checked(Runtime::create());

  Model save(std::int64_t depth, bool prepared) const {
    require(checked(runtime.load(layer(depth, 2).built())).save(folder / "other", {.prepared = prepared}));
    Model original = checked(runtime.load(layer(depth, 1).built()));
    require(original.save(path, {.prepared = prepared}));
    return original;
  }
};

TEST_CASE_METHOD(TwoFiles, "writing over a model's file or cutting it short leaves the model alone") {
  const std::int64_t depth = GENERATE(small, large);
  const bool prepared = GENERATE(false, true);
  const bool cut = GENERATE(false, true);
  const Model original = save(depth, prepared);
  const Model model = checked(runtime.load(path));
  CHECK(model.info().precompiled == prepared);
  cut ? fs::resize_file(path, 0) : overwrite(path, bytes_in(folder / "other"));

  CHECK(checked(answer(model, 2)) == checked(answer(original, 2)));
  // These two need the weights as the file had them, and only a small file is kept whole.
  if (depth == small) {
    CHECK(checked(answer(model, 1)) == checked(answer(original, 1)));
    require(model.save(folder / "saved"));
    CHECK(checked(answer(checked(runtime.load(folder / "saved")), 2)) == checked(answer(original, 2)));
  } else {
    require_error(answer(model, 1), ErrorCode::io, "has been changed");
    require_error(model.save(folder / "saved"), ErrorCode::io, "has been changed");
    CHECK(checked(answer(model, 2)) == checked(answer(original, 2)));
  }
}

TEST_CASE_METHOD(TwoFiles, "a large file may be replaced by renaming, whether it is read or mapped") {
  const Model original = save(large, false);
  const bool mapped = GENERATE(false, true);
  const Model model = checked(runtime.load(path, Options{.map_files = mapped}));
  CHECK(is_mapped(path) == mapped);
  require(detail::platform::Folder().rename(folder / "other", path));
  CHECK(checked(answer(model, 1)) == checked(answer(original, 1)));
}

TEST_CASE_METHOD(TwoFiles, "a token is checked against a large file too") {
  save(large, false);
  const Options options{.cache_dir = folder / "cache", .cache_token = CacheToken{1}};
  const std::vector<double> first = checked(answer(checked(runtime.load(path, options)), 2));
  check_use(checked(runtime.load(path, options)), CacheUse::hit);
  fs::copy_file(path, folder / "copy");
  check_use(checked(runtime.load(folder / "copy", options)), CacheUse::hit);
  const Model other = checked(runtime.load(folder / "other", options));
  check_use(other, CacheUse::miss, "another model");
  CHECK(checked(answer(other, 2)) != first);
}

TEST_CASE_METHOD(TwoFiles, "new times on a large file neither hide a change nor pass for one") {
  const bool has_token = GENERATE(false, true);
  const Model original = save(large, !has_token);
  Options options;
  if (has_token) options = {.cache_dir = folder / "cache", .cache_token = CacheToken{1}};
  checked(runtime.load(path, options));
  const Model model = checked(runtime.load(path, options));
  const fs::file_time_type written = fs::last_write_time(path);
  fs::last_write_time(path, written + std::chrono::hours(1));
  require(model.save(folder / "saved", {.prepared = false}));

  overwrite(path, bytes_in(folder / "other"));
  fs::last_write_time(path, written);
  CHECK_FALSE(answer(model, 1).ok());
  CHECK(checked(answer(model, 2)) == checked(answer(original, 2)));
}

#if !defined(_WIN32)
TEST_CASE("the pages of a file's copy last as long as a part that lies on them") {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  SharedBytes whole = checked(detail::make_private_pages(8 * page, [](std::span<std::byte> to) {
    std::memset(to.data(), 7, to.size());
    return Status();
  }));
  const auto resident = [start = const_cast<std::byte*>(whole.bytes.data()), page] {
    unsigned char flags[8] = {};
    REQUIRE(::mincore(start, 8 * page, flags) == 0);
    std::string picture;
    for (const unsigned char flag : flags) picture += (flag & 1) != 0 ? '#' : '.';
    return picture;
  };
  SharedBytes first = detail::part_of(whole, whole.bytes.subspan(page + 5, 2 * page));
  const SharedBytes second = detail::part_of(whole, whole.bytes.subspan(3 * page + 5, page));
  whole = {};
  CHECK(resident() == ".####...");
  first = {};
  CHECK(resident() == "...##...");
  CHECK(std::count(second.bytes.begin(), second.bytes.end(), std::byte{7}) == std::ssize(second.bytes));
}
#endif

TEST_CASE_METHOD(TwoFiles, "a model's contents are not taken for its path") {
  save(small, false);
  const std::vector<std::byte> bytes = bytes_in(path);
  const Result<Model> model =
      runtime.load(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  require_error(model, ErrorCode::invalid_argument, "std::as_bytes");
  CHECK(to_string(model.error()).size() < 200);
}

TEST_CASE_METHOD(TwoFiles, "saving keeps a file's permissions") {
  const Model model = save(small, false);
#if defined(_WIN32)
  let_everyone_write(path);
  require(model.save(path));
  CHECK_FALSE(checked(detail::platform::status_of(path)).is_protected);
#else
  for (const auto permissions : {fs::perms(0600), fs::perms(0640), fs::perms(0666)}) {
    fs::permissions(path, permissions);
    require(model.save(path));
    CHECK(fs::status(path).permissions() == permissions);
  }
#endif
}

#if !defined(_WIN32)
TEST_CASE("an array that cannot be written whole leaves the earlier file") {
  const Folder folder;
  require(detail::npy::write(folder / "a.npy", random_tensor(DataType::f32, {4}, 1)));
  const std::vector<std::byte> earlier = bytes_in(folder / "a.npy");
  rlimit usual{};
  REQUIRE(::getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit tight{1000, usual.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_FSIZE, &tight) == 0);
  const Status written = detail::npy::write(folder / "a.npy", random_tensor(DataType::f32, {4000}, 1));
  ::setrlimit(RLIMIT_FSIZE, &usual);
  require_error(written, ErrorCode::io, "a.npy");
  CHECK(bytes_in(folder / "a.npy") == earlier);
  CHECK(files_in(folder / "").size() == 1);
}
#endif

TEST_CASE_METHOD(TwoFiles, "a runtime's limit and distrust bind every load") {
  save(small, true);
  CHECK(checked(runtime.load(path, Options{})).info().precompiled);
  const Runtime wary = checked(Runtime::create(R"({"trust_prepared": false})"));
  CHECK_FALSE(checked(wary.load(path, Options{})).info().precompiled);
  CHECK_FALSE(checked(wary.load(path, R"({"trust_prepared": true})")).info().precompiled);

  const Runtime tight = checked(Runtime::create(R"({"limits.memory_bytes": 50000})"));
  for (const std::uint64_t limit : {0, 1'000'000'000}) {
    require_error(tight.load(path, Options{.memory_limit_bytes = limit}), ErrorCode::limit_exceeded, "50000");
    require_error(tight.memory_needs(path, {.memory_limit_bytes = limit}), ErrorCode::limit_exceeded,
                  "50000");
  }
  require_error(tight.load(path, Options{.memory_limit_bytes = 40000}), ErrorCode::limit_exceeded, "40000");
}

}  // namespace
}  // namespace inlay::test
