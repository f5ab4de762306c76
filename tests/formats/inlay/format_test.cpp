#include <regex>

#include <inlay/ops/control.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/formats/inlay/graph_io.hpp"
#include "src/formats/inlay/operators.hpp"
#include "tests/cache/stored.hpp"

namespace inlay::test {
namespace {

using namespace detail::store;

TEST_CASE("every operator can be stored") {
  const std::regex definition(R"re(OpTraits traits\{\s*\.name = "(\w+)")re");
  std::size_t count = 0;
  for (const fs::path& header : files_in("include/inlay/ops")) {
    const std::vector<std::byte> bytes = bytes_in(header);
    const std::string source(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    for (std::sregex_iterator match(source.begin(), source.end(), definition), end; match != end;
         ++match, ++count) {
      INFO(match->str(1) << " is missing from src/formats/inlay/operators.cpp");
      CHECK(find_operator(match->str(1)) != nullptr);
    }
  }
  CHECK(count == storable_operators().size());
}

/// Sets every integer to 258, or lists the enumerations, which keep only its low byte.
struct EnumerationFinder final : FieldVisitor {
  void operator()(const char* name, std::int64_t& field) override {
    if (!setting && field == 2) found.emplace_back(name);
    field = 258;
  }
  void operator()(const char* /*name*/, float& /*field*/) override {}
  void operator()(const char* /*name*/, std::string& /*field*/) override {}
  void operator()(const char* /*name*/, std::vector<std::int64_t>& /*field*/) override {}
  void operator()(const char* /*name*/, std::shared_ptr<const Graph>& /*field*/) override {}

  bool setting = true;
  std::vector<std::string> found;
};

TEST_CASE("every enumeration among the attributes has a known range") {
  std::size_t count = 0;
  for (const Op& op : storable_operators()) {
    EnumerationFinder finder;
    const Op changed = op.visit(finder);
    finder.setting = false;
    changed.visit(finder);
    for (const std::string& field : finder.found) {
      INFO(op.traits().name << "." << field);
      CHECK(last_enumerator(op.traits().name, field).has_value());
      ++count;
    }
  }
  CHECK(count > 20);
}

/// A graph of one node on a matrix, written field by field.
struct HandWritten {
  SectionWriter section;
  std::vector<Reference> fields;
  std::int64_t type = 0;
  std::vector<std::int32_t> inputs = {0};

  void integer(const char* name, std::int64_t value, std::int64_t kind = schema::field::integer.id) {
    fields.push_back(section.table()
                         .set(schema::field::name, name)
                         .set(schema::field::kind, kind)
                         .set(schema::field::integer, value)
                         .finish());
  }

  Result<Graph> read(const char* op) {
    const auto port = [&](int value) {
      return std::vector{section.table().set(schema::port::value, value).finish()};
    };
    const Reference input = section.table()
                                .set(schema::value::type, type)
                                .set(schema::value::has_rank, 1)
                                .set(schema::value::shape, std::vector<std::int64_t>{2, 3})
                                .finish();
    const Reference node = section.table()
                               .set(schema::node::op, op)
                               .set(schema::node::fields, fields)
                               .set(schema::node::inputs, inputs)
                               .set(schema::node::outputs, std::vector{1})
                               .finish();
    const Reference graph = section.table()
                                .set(schema::graph::values, {input, section.table().finish()})
                                .set(schema::graph::nodes, std::vector{node})
                                .set(schema::graph::inputs, port(0))
                                .set(schema::graph::outputs, port(1))
                                .finish();
    const Pieces file = seal_file(checked(section.finish({.kind = SectionKind::portable}, graph)));
    std::vector<std::byte> bytes;
    for (const Bytes piece : file.list()) bytes.insert(bytes.end(), piece.begin(), piece.end());
    const std::vector<Section> sections = checked(read_sections({bytes}));
    const Section written = checked(sections[0].read());
    SectionReader reader(written);
    return read_graph(reader, reader.root(), {});
  }
};

TEST_CASE_METHOD(HandWritten, "a stored graph is not trusted") {
  SECTION("attributes go by name, and absent ones keep their defaults") {
    integer("keep_dims", 0);
    integer("axis", 1);
    const Graph graph = checked(read("ArgReduce"));
    CHECK(graph.nodes[0].op.as<op::ArgReduce>()->largest);
    CHECK(graph[graph.outputs[0].value].shape == Shape{2});
    CHECK(graph[graph.outputs[0].value].type == DataType::i64);
  }
  SECTION("an unknown operator") { require_error(read("Teleport"), ErrorCode::unsupported, "'Teleport'"); }
  SECTION("an unknown attribute") {
    integer("temperature", 2);
    require_error(read("Softmax"), ErrorCode::unsupported, "'temperature' of Softmax");
  }
  SECTION("an enumeration out of range") {
    integer("function", GENERATE(-1, 200, 256));
    require_error(read("Unary"), ErrorCode::unsupported, "function");
  }
  SECTION("an attribute of the wrong kind") {
    integer("axis", 1, schema::field::text.id);
    require_error(read("Softmax"), ErrorCode::invalid_model, "wrong kind");
  }
  SECTION("an attribute that the shape rule refuses") {
    integer("axis", 5);
    require_error(read("Softmax"), ErrorCode::invalid_model, "axis");
  }
  SECTION("an unknown type") {
    type = 99;
    require_error(read("Softmax"), ErrorCode::unsupported, "element type 99");
  }
  SECTION("a value that is not there") {
    inputs = {7};
    require_error(read("Softmax"), ErrorCode::invalid_model, "nothing before it defines");
  }
}

struct Saved {
  Folder folder;
  std::string path = folder / "model.inlay";
  Runtime runtime = checked(Runtime::create());
  Case g = two_layers();
  Model original = checked(runtime.load(g.built()));
};

TEST_CASE_METHOD(Saved, "a .inlay file is used as prepared where it fits, and rebuilt where it does not") {
  const Bytes labels = bytes_of("cat\ndog\n");
  require(
      original.save(path, {.extra_files = {{"labels.txt", {labels.begin(), labels.end()}}, {"empty", {}}}}));
  const Model fitting = checked(runtime.load(path));
  CHECK(fitting.info().precompiled);
  CHECK(fitting.info().format == "inlay");
  check_use(fitting, CacheUse::off);
  check_answers(fitting, g);
  REQUIRE(fitting.info().extra_files.size() == 2);
  CHECK(fitting.info().extra_files[0].first == "labels.txt");
  CHECK(std::ranges::equal(fitting.info().extra_files[0].second.bytes, labels));

  const char* baseline = R"({"cpu": {"isa": "baseline"}})";
  const Model rebuilt = checked(runtime.load(bytes_in(path), baseline));
  CHECK_FALSE(rebuilt.info().precompiled);
  check_use(rebuilt, CacheUse::off, "other options");
  check_answers(rebuilt, g);

  // Saved again, the file holds both.
  require(rebuilt.save(path));
  for (const char* options : {"", baseline}) {
    const Model either = checked(runtime.load(path, options));
    CHECK(either.info().precompiled);
    CHECK(either.info().extra_files.size() == 2);
    check_answers(either, g);
  }
  check_answers(fitting, g);

  const Options cached{.cache_dir = folder / "cache"};
  CHECK(checked(runtime.load(path, cached)).info().precompiled);
  const Model hit = checked(runtime.load(path, cached));
  check_use(hit, CacheUse::hit);
  check_answers(hit, g);
}

TEST_CASE_METHOD(Saved, "a damaged .inlay file is refused or gives the right answer") {
  require(original.save(path));
  const std::vector<std::byte> whole = bytes_in(path);
  int refused = 0;
  int rebuilt = 0;
  for (std::size_t at = 0; at < whole.size(); at += at < 512 ? 13 : 2999) {
    std::vector<std::byte> flipped = whole;
    flipped[at] ^= std::byte{1};
    const Result<Model> model = runtime.load(flipped);
    if (model) check_answers(*model, g);
    refused += model ? 0 : 1;
    rebuilt += model && !model->info().precompiled ? 1 : 0;
  }
  CHECK(refused > 10);
  CHECK(rebuilt > 10);
  require_error(runtime.load(std::span(whole).first(whole.size() - 1)), ErrorCode::invalid_model,
                "cut short");

  std::vector<std::byte> later = whole;
  later[offsetof(FileHeader, version)] = std::byte{format_version + 1};
  reseal(later);
  require_error(runtime.load(later), ErrorCode::unsupported, "version");
}

struct Homemade {
  static constexpr OpTraits traits{.name = "Homemade"};
  static Status infer(OpInputs inputs, std::span<TensorInfo> outputs) {
    outputs[0].shape = inputs[0].shape;
    return {};
  }
};

TEST_CASE_METHOD(Saved, "a save that fails says why, and leaves what was there") {
  require(original.save(path));
  const std::vector<std::byte> before = bytes_in(path);
  Case odd;
  odd.expose(odd.add(Homemade{}, {odd.random_input({2})}));
  const Model unsavable = checked(runtime.load(odd.built(), Options{.cache_dir = folder / "cache"}));
  check_use(unsavable, CacheUse::miss, "Homemade");
  require_error(unsavable.save(path), ErrorCode::unsupported, "Homemade");
  require_error(original.save(folder / "absent/model.inlay"), ErrorCode::not_found, "absent/model.inlay");
  require_error(original.save(folder / ""), ErrorCode::io, "not a regular file");
  CHECK(bytes_in(path) == before);
}

}  // namespace
}  // namespace inlay::test
