// Paths in any letters and of any length, and files that another process has open.

#include <inlay/cache.hpp>

#include "src/platform/folder.hpp"
#include "src/platform/paths.hpp"
#include "tests/backends/tiny_plugin.hpp"
#include "tests/formats/external_weights.hpp"

namespace inlay::test::external {
namespace {

namespace platform = detail::platform;

const std::string letters = "mod\u00e8le \u6a21\u578b \u0645 \U0001f600";

/// What `path` means to the standard library, which is no part of Inlay's handling of paths.
fs::path standard(const std::string& path) { return std::u8string(path.begin(), path.end()); }

void write_model(const std::string& folder, const std::string& location, const std::string& weights_file) {
  const std::vector<float> weights(width * width, 3);
  require(platform::make_folder(platform::folder_of(weights_file)));
  require(platform::write_file(weights_file,
                               {{reinterpret_cast<const char*>(weights.data()), 4 * weights.size()}}));
  require(platform::write_file(folder + "/" + letters + ".onnx", {model_with_external_weights(location)}));
}

TEST_CASE("models, their data, caches, dumps and saved files take any letters and long paths") {
  const Folder top;
  const int depth = GENERATE(1, 30);
  std::vector<std::string> folders = {top / "" + letters};
  while (std::ssize(folders) < depth) folders.push_back(folders.back() + "/" + letters);
  const std::string& folder = folders.back();
  write_model(folder, letters + ".data", folder + "/" + letters + ".data");
  const std::string path = folder + "/" + letters + ".onnx";
  const Runtime runtime = checked(Runtime::create());
  {
    const Options options{.cache_dir = folder + "/cache/" + letters};
    for (const CacheUse use : {CacheUse::miss, CacheUse::hit}) {
      const Model model = checked(runtime.load(path, options));
      check_use(model, use);
      CHECK(model.info().name == letters + ".onnx");
      CHECK(weight_in_use(model, 2) == 3);
    }
    CHECK(checked(list_cache(options.cache_dir)).at(0).model == letters + ".onnx");
    const CachePurge purge = checked(purge_cache(options.cache_dir));
    purge.deleted.wait();
    CHECK(purge.files == 1);
  }
  for (int time = 0; time < 2; ++time)
    require(checked(runtime.load(standard(path))).save(standard(path + ".inlay")));
  CHECK(weight_in_use(checked(runtime.load(path + ".inlay", Options{.dump_dir = folder + "/dump"})), 2) == 3);
  require_error(runtime.load(path + letters), ErrorCode::not_found, letters + "': No such file");
  if (depth == 1) CHECK(fs::exists(standard(path + ".inlay")));
  CHECK(checked(platform::status_of(folder + "/dump")).kind == platform::FileStatus::Kind::folder);
}

TEST_CASE("a plug-in's path may have any letters and be long") {
  const Folder top;
  std::string folder = top / "";
  for (int depth = GENERATE(1, 30); depth > 0; --depth) folder += letters + "/";
  const std::vector<std::byte> bytes = bytes_in(standard(tiny_plugin()));
  const std::string path = folder + letters + ".plugin";
  require(platform::make_folder(folder));
  require(platform::write_file(path, {{reinterpret_cast<const char*>(bytes.data()), bytes.size()}}));
  const Case g = two_layers();
  const Options options{.backends = {"tiny"}, .fallback = false, .plugins = {path}};
  check_answers(checked(checked(Runtime::create(options)).load(g.built())), g);
}

TEST_CASE("external data stays inside the model's folder, however the way out is spelled") {
  const Folder top;
  const std::string outside = top / "weights";
  std::vector<std::string> ways = {"../weights", "a/../../weights", outside};
  if (on_windows)
    ways.insert(ways.end(),
                {"..\\weights", outside.substr(2), outside.substr(0, 2) + "weights", "\\\\?\\" + outside});
  require(platform::make_folder(top / "model"));
  for (const std::string& location : ways) {
    write_model(top / "model", location, outside);
    require_error(shared_runtime().load(top / "model" + "/" + letters + ".onnx"), ErrorCode::invalid_model,
                  "outside");
  }
}

/// The same entry for every model.
Options with_token(const std::string& folder) { return {.cache_dir = folder, .cache_token = CacheToken{1}}; }

TEST_CASE("child: replaces the entry", "[.]") {
  const Options options = with_token(child_word());
  check_use(checked(shared_runtime().load(two_layers(2).built(), options)), CacheUse::miss, "another model");
  check_use(checked(shared_runtime().load(two_layers(2).built(), options)), CacheUse::hit);
}

TEST_CASE("child: purges the cache and fills it again", "[.]") {
  const CachePurge purge = checked(purge_cache(child_word()));
  purge.deleted.wait();
  CHECK(purge.files >= 1);
  CHECK(checked(list_cache(child_word())).empty());
  check_use(checked(shared_runtime().load(two_layers(2).built(), with_token(child_word()))), CacheUse::miss,
            "no entry");
}

TEST_CASE("child: evicts the entry and writes it again", "[.]") {
  Options options = with_token(child_word());
  options.cache_max_bytes = 1000;
  checked(shared_runtime().load(two_layers(2).built(), options));
  CHECK(checked(list_cache(child_word())).empty());
  check_use(checked(shared_runtime().load(two_layers(2).built(), with_token(child_word()))), CacheUse::miss,
            "no entry");
}

TEST_CASE("another process replaces, purges or evicts an entry that this one has open and mapped") {
  const Folder folder;
  const Options options = with_token(folder / "cache");
  const Case first = two_layers(1);
  const Case second = two_layers(2);
  {
    checked(shared_runtime().load(first.built(), options));
    const std::string entry = files_in(options.cache_dir).at(0).string();
    const Model mapped = checked(shared_runtime().load(first.built(), options));
    const platform::File open = checked(platform::File::open(entry));
    REQUIRE(is_mapped(entry));
    output_of(
        GENERATE(as<std::string>(), "child: replaces the entry", "child: purges the cache and fills it again",
                 "child: evicts the entry and writes it again"),
        options.cache_dir);
    check_answers(mapped, first);
    const Model replaced = checked(shared_runtime().load(second.built(), options));
    check_use(replaced, CacheUse::hit);
    check_answers(replaced, second);
  }
  CHECK(files_in(options.cache_dir).size() == 1);
}

}  // namespace
}  // namespace inlay::test::external
