#include <fstream>

#include <inlay/ops/products.hpp>

#include "src/backends/common/tunings.hpp"
#include "src/backends/opencl/backend.hpp"
#include "tests/backends/opencl/cases.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"

using namespace inlay;
using namespace inlay::detail::opencl;
using detail::read_tunings;
using detail::save_tuning;
using detail::text;
using detail::Tunings;
using test::Case;

namespace {

Case dense_layer() {
  Case c;
  c.expose(c.add(op::MatMul{},
                 {c.random_input({24, 512}), c.random_constant({512, 48}), c.random_constant({48})}));
  return c;
}

Result<Model> load(const std::string& json, std::vector<std::string>& progress) {
  Options options = test::shared_runtime().options().with(json).value();
  options.backends = {"opencl"};
  options.fallback = false;
  options.progress = [&progress](std::string_view line) { progress.emplace_back(line); };
  return test::shared_runtime().load(dense_layer().built(), options);
}

DeviceProfile device() { return choose_device(list_devices(load_api().value()), "any").value(); }

std::string odd_choice() {
  return device().vendor_cores.empty() ? "portable 32x64x32x2 split 8" : "copying 64x64x16x3 split 4";
}

int builds = 0;

Result<Api> api_that_counts_builds() {
  static const Api real = load_api().value();
  Api api = real;
  api.clCreateProgramWithSource = [](cl_context context, cl_uint count, const char** text,
                                     const std::size_t* sizes, cl_int* code) {
    ++builds;
    return real.clCreateProgramWithSource(context, count, text, sizes, code);
  };
  return api;
}

}  // namespace

TEST_CASE("tunings are saved, and used without tuning again", "[no-rusticl]") {
  const test::Folder folder;
  const std::string file = folder / "new/tunings";
  const std::string tuned = text(R"({"opencl": {"tuning": "fast", "tuning_file": ")", file, "\"}}");
  std::vector<std::string> progress;
  REQUIRE(load(tuned, progress).ok());
  REQUIRE(progress.size() == 1);
  CHECK(progress[0].starts_with("tuned "));
  const Tunings tunings = read_tunings("OpenCL", file).value();
  REQUIRE(tunings.size() == 1);
  REQUIRE(load(tuned, progress).ok());
  CHECK(progress.size() == 1);

  // A choice that nothing would pick shows that the file decides.
  const std::string& key = tunings.begin()->first;
  const std::string odd = odd_choice();
  const std::string read_only = text(R"({"opencl": {"tuning_file": ")", file, "\"}}");
  REQUIRE(save_tuning("OpenCL", file, key, odd).ok());
  dense_layer().check("opencl", {.options = read_only, .algorithm = odd});
  REQUIRE(save_tuning("OpenCL", file, key, "a tile of another version").ok());
  dense_layer().check("opencl", {.options = read_only});
}

// Users keep these files, so this text must go on deciding the choice in every later release.
TEST_CASE("a tuning file of version 1 is still followed", "[no-rusticl]") {
  const test::Folder folder;
  const std::string file = folder / "tunings";
  const std::string choice = odd_choice();
  // As it was written, and as an editor on Windows saves it.
  for (const auto& [mark, end] : {std::pair("", "\n"), std::pair("\xef\xbb\xbf", "\r\n")}) {
    std::ofstream(file, std::ios::binary) << mark << "Inlay OpenCL tunings, version 1" << end << device().name
                                          << ": 1x24x48x512 f32 f32 f32 fn_identity\t" << choice << end;
    dense_layer().check(
        "opencl", {.options = text(R"({"opencl": {"tuning_file": ")", file, "\"}}"), .algorithm = choice});
  }
}

TEST_CASE("a tuning file that is missing or foreign is an error") {
  const test::Folder folder;
  const std::string file = folder / "notes";
  std::vector<std::string> progress;
  const auto refusal = [&](std::string_view tuning) {
    const Result<Model> model =
        load(text(R"({"opencl": {"tuning": ")", tuning, R"(", "tuning_file": ")", file, "\"}}"), progress);
    REQUIRE_FALSE(model.ok());
    return model.error().message;
  };
  CHECK(refusal("off").find("cannot open the tuning file") != std::string::npos);
  std::ofstream(file) << "something else\n";
  CHECK(refusal("fast").find("not a tuning file") != std::string::npos);
}

TEST_CASE("a new sequence length builds no program") {
  Case c;
  const ValueId x = c.input("x", DataType::f32, {1, c.dimension("tokens"), 2, 64});
  const ValueId heads = c.add(op::MatMul{}, {x, c.random_constant({64, 64})});
  c.expose(c.add(op::Attention{}, {heads, heads, heads}));
  const ValueId rows = c.input("rows", DataType::f32, {c.dimension("tokens"), 64});
  c.expose(c.add(op::MatMul{}, {c.add(op::MatMul{.transpose_b = true}, {rows, rows}), rows}));

  Runtime runtime = Runtime::create(test::built_at_load).value();
  REQUIRE(runtime.remove_backend("opencl").ok());
  REQUIRE(runtime.add_backend(make_backend(api_that_counts_builds)).ok());
  const Model model = runtime.load(c.built()).value();
  int first_builds = 0;
  for (const int tokens : {8, 1, 3, 64, 301}) {
    const AnyTensor first = test::random_tensor(DataType::f32, {1, tokens, 2, 64}, 1);
    const AnyTensor second = test::random_tensor(DataType::f32, {tokens, 64}, 2);
    REQUIRE(model.run({{"x", first}, {"rows", second}}).ok());
    if (first_builds == 0) first_builds = builds;
    CHECK(builds == first_builds);
  }
  CHECK(first_builds > 0);
}
