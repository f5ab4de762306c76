// A model inside a larger file, as an Android asset is inside its package.

#include "src/platform/file.hpp"
#include "tests/cache/stored.hpp"

namespace inlay::test {
namespace {

struct Package {
  Folder folder;
  Runtime runtime = checked(Runtime::create());
  std::vector<std::byte> contents;
  detail::platform::File file;

  FileDescriptor add(std::int64_t offset, const std::vector<std::byte>& model) {
    contents.resize(offset, std::byte{0xA5});
    contents.insert(contents.end(), model.begin(), model.end());
    overwrite(folder / "package", contents);
    if (!file) file = checked(detail::platform::File::open(folder / "package"));
    return {file.descriptor(), offset, std::ssize(model)};
  }

  FileDescriptor add(std::int64_t offset, const Case& g) {
    require(checked(runtime.load(g.built())).save(folder / "model"));
    return add(offset, bytes_in(folder / "model"));
  }
};

TEST_CASE_METHOD(Package, "each model of a package loads, wherever it lies") {
  const std::int64_t offset = GENERATE(0, 1, 4, 64, 5000);
  const char* const options = GENERATE("{}", R"({"map_files": true})");
  const Case first = two_layers(1);
  const Case second = two_layers(2);
  const FileDescriptor one = add(offset, first);
  const FileDescriptor other = add(one.offset + one.length, second);
  check_answers(checked(runtime.load(one, options)), first);
  check_answers(checked(runtime.load(other, options)), second);
  check_answers(checked(runtime.load(FileDescriptor{other.value, other.offset}, options)), second);
  CHECK(runtime.memory_needs(one).ok());
}

TEST_CASE_METHOD(Package, "an ONNX model ends where its part does") {
  const FileDescriptor digits = add(12, bytes_in("examples/digits.onnx"));
  add(digits.offset + digits.length + 100, two_layers());
  const char* const options = GENERATE("{}", R"({"map_files": true})");
  CHECK(checked(runtime.load(digits, options)).inputs()[0].name == "pixels");
  require_error(runtime.load(FileDescriptor{digits.value, digits.offset}, options), ErrorCode::invalid_model,
                "");
}

TEST_CASE_METHOD(Package, "the cache tells the models of a package apart") {
  const Case first = two_layers(1);
  const Case second = two_layers(2);
  const FileDescriptor one = add(64, first);
  const FileDescriptor other = add(1 << 20, second);
  Options options = checked(runtime.options().with(R"({"map_files": true})"));
  options.cache_dir = folder / "cache";
  for (int round = 0; round < 2; ++round) {
    check_answers(checked(runtime.load(one, options)), first);
    check_answers(checked(runtime.load(other, options)), second);
  }
  check_use(checked(runtime.load(one, options)), CacheUse::hit);
}

TEST_CASE_METHOD(Package, "a part that is not inside its file is refused") {
  const auto [descriptor, offset, length] = add(8, two_layers());
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  for (const FileDescriptor& part : {FileDescriptor{descriptor, offset, length + 1},
                                     {descriptor, -1, length},
                                     {descriptor, offset, -2},
                                     {descriptor, most, most},
                                     {descriptor, offset + length + 1}})
    require_error(runtime.load(part), ErrorCode::invalid_argument, "do not lie inside descriptor");
}

}  // namespace
}  // namespace inlay::test
