// What a newcomer writes first.

#include <fstream>
#include <sstream>

#include <inlay/memory/policies.hpp>

#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

constexpr std::string_view digits = "examples/digits.onnx";

TEST_CASE("a model loads from the usual kinds of path and buffer") {
  const Runtime runtime = Runtime::create().value();
  std::ifstream file(std::string(digits), std::ios::binary);
  const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  CHECK(runtime.load(digits).value().info().name == "digits.onnx");
  CHECK(runtime.load(std::filesystem::path(digits), R"({"name": "a"})").value().info().name == "a");
  CHECK(runtime.load(bytes, {.name = "b"}).value().info().name == "b");
  CHECK(runtime.load(std::vector<char>(bytes.begin(), bytes.end())).value().info().format == "onnx");

  const std::size_t weights = runtime.load(digits).value().info().memory.weight_bytes;
  CHECK(runtime.memory_needs("examples/digits.onnx").value().weight_bytes == weights);
  CHECK(runtime.memory_needs(digits, R"({"cpu.threads": 1})").value().weight_bytes == weights);
  CHECK(runtime.memory_needs(bytes, {}).value().weight_bytes == weights);
}

TEST_CASE("a view of a temporary output keeps its elements") {
  const TrackingAllocator outputs;
  const Model model = shared_runtime().load(digits, {.allocators = {.activations = outputs}}).value();
  const Tensor<float> pixels(std::vector<std::int64_t>{1, 1, 8, 8});
  model.run({{"pixels", pixels}}).value();
  const std::size_t idle = outputs.usage().bytes;
  float sum = 0;
  for (const float x : model.run({{"pixels", pixels}}).value()[0].as<float>()) {
    REQUIRE(outputs.usage().bytes > idle);
    sum += x;
  }
  CHECK(std::abs(sum - 1) < 1e-5);
  CHECK(outputs.usage().bytes == idle);
  CHECK(model.run_async({{"pixels", pixels}}, {}).value().get().value().size() == 1);
}

TEST_CASE("errors, shapes and types can be printed, and a status can throw") {
  const Status failure = fail(ErrorCode::not_found, "gone");
  std::ostringstream out;
  out << Shape{1, unknown_dim} << ' ' << DataType::f16 << ' ' << failure.error().code << ' '
      << failure.error();
  CHECK(out.str() == "[1, ?] float16 not_found gone");
  CHECK(to_string(ErrorCode::deadline_exceeded) == "deadline_exceeded");
  CHECK_NOTHROW(Status().value());
  CHECK_THROWS_AS(failure.value(), BadResultAccess);
}

TEST_CASE("an extra file may be text or bytes") {
  const Folder folder;
  const std::string labels = "cat\ndog\n";
  const std::vector<std::byte> table(3);
  const Model model = shared_runtime().load(digits).value();
  model.save(folder / "a.inlay", {.extra_files = {{"labels.txt", labels}, {"table", table}, {"note", "hi"}}})
      .value();
  const Model saved = shared_runtime().load(folder / "a.inlay").value();
  std::string sizes;
  for (const auto& [name, file] : saved.info().extra_files)
    sizes += name + '=' + std::to_string(file.bytes.size()) + ' ';
  CHECK(sizes.ends_with("labels.txt=8 table=3 note=2 "));

  const std::vector<std::pair<std::string, std::vector<std::byte>>> listed = {{"table", table}};
  SaveOptions more;
  more.extra_files.push_back({"labels.txt", labels});
  more.extra_files.push_back(listed[0]);
  more.extra_files.emplace_back("raw", std::vector<std::uint8_t>(5));
  CHECK(more.extra_files.back().second.size() == 5);
  model.save(std::string_view(folder / "b.inlay"), more).value();
  CHECK(Tensor<float>(std::vector<int>{2, 3}).shape() ==
        Tensor<float>(std::array<std::int64_t, 2>{2, 3}).shape());
  CHECK(SaveOptions{.extra_files = listed}.extra_files.size() == 1);
  CHECK(SaveOptions{.extra_files = {{"labels.txt", labels}}}.extra_files[0].second.size() == 8);
}

}  // namespace
}  // namespace inlay::test
