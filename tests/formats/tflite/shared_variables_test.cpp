// Variables that one signature writes and another reads.

#include <flatbuffers/flatbuffer_builder.h>

#include "src/formats/tflite/file/schema.hpp"
#include "tests/memory/fixtures.hpp"

namespace inlay::test {
namespace {

namespace schema = detail::tflite::schema;
using Indices = std::vector<std::int32_t>;
using Table = flatbuffers::Offset<void>;

/// The first subgraph gives the variables "kept" and "fixed", and the signature "write" assigns its input to
/// "kept".
class TwoSignatures {
 public:
  explicit TwoSignatures(bool both_initialize) {
    std::vector<Table> write = {handle("kept", 0), operation(assign, {0, 2}, {}), operation(read, {0}, {3})};
    if (both_initialize) write.insert(write.begin(), initialize());
    const std::vector<Table> subgraphs = {
        subgraph({}, {2, 3},
                 {initialize(), handle("kept", 0), handle("fixed", 1), operation(read, {0}, {2}),
                  operation(read, {1}, {3})}),
        subgraph({2}, {3}, write),
        subgraph({}, {},
                 {handle("kept", 0), handle("fixed", 1), operation(assign, {0, 4}, {}),
                  operation(assign, {1, 4}, {})})};
    std::vector<Table> codes;
    for (const int code : {129, 142, 143, 144})
      codes.push_back(table({}, {{schema::operator_code::code.id, code}}));
    const Table ones =
        file_.CreateVector(reinterpret_cast<const std::uint8_t*>(initial), sizeof initial).Union();
    namespace model = schema::model;
    file_.Finish(
        table({{model::operator_codes.id, list(codes)},
               {model::subgraphs.id, list(subgraphs)},
               {model::buffers.id, list<Table>({table({}), table({{schema::buffer::data.id, ones}})})},
               {model::signatures.id, list<Table>({signature("write", 1, 2, 3)})}},
              {{model::version.id, model::known_version}}),
        "TFL3");
  }

  Model load(const std::string& backend, const std::string& signature) const {
    Options options = only_on(backend);
    options.signature = signature;
    const std::span bytes(file_.GetBufferPointer(), file_.GetSize());
    return checked(shared_runtime().load(std::as_bytes(bytes), options));
  }
  Runner runner(const std::string& backend, const std::string& signature) const {
    return checked(load(backend, signature).runner());
  }

 private:
  enum Code : std::uint8_t { call_once, variable_handle, read, assign };
  static constexpr float initial[] = {1, 1};

  /// Tables, 32-bit numbers and bytes, each under the number of its field.
  Table table(const std::vector<std::pair<int, Table>>& children,
              const std::vector<std::pair<int, int>>& numbers = {},
              const std::vector<std::pair<int, int>>& bytes = {}) {
    const auto slot = [](int id) { return static_cast<flatbuffers::voffset_t>(4 + 2 * id); };
    const flatbuffers::uoffset_t start = file_.StartTable();
    for (const auto& [id, child] : children) file_.AddOffset(slot(id), child);
    for (const auto& [id, number] : numbers) file_.AddElement<std::int32_t>(slot(id), number);
    for (const auto& [id, byte] : bytes) file_.AddElement(slot(id), static_cast<std::uint8_t>(byte));
    return file_.EndTable(start);
  }
  template <class T>
  Table list(const std::vector<T>& items) {
    return file_.CreateVector(items).Union();
  }
  Table text(const std::string& words) { return file_.CreateString(words).Union(); }

  Table operation(Code code, const Indices& inputs, const Indices& outputs, int tag = 0, Table options = {}) {
    namespace field = schema::operation;
    return table(
        {{field::inputs.id, list(inputs)}, {field::outputs.id, list(outputs)}, {field::options.id, options}},
        {{field::code_index.id, code}}, {{field::options_type.id, tag}});
  }
  Table initialize() {
    return operation(call_once, {}, {}, 103, table({}, {{schema::initializer_subgraph.id, 2}}));
  }
  Table handle(const std::string& name, int tensor) {
    return operation(variable_handle, {}, {tensor}, 111,
                     table({{schema::variable_handle::name.id, text(name)}}));
  }

  /// Tensors 0 and 1 are resources, 2 and 3 are pairs of floats, and 4 is a constant pair.
  Table subgraph(const Indices& inputs, const Indices& outputs, const std::vector<Table>& operations) {
    std::vector<Table> tensors;
    for (int i = 0; i < 5; ++i) {
      const auto type = i < 2 ? schema::TensorType::resource : schema::TensorType::float32;
      tensors.push_back(table({{schema::tensor::shape.id, list(Indices{2})}},
                              {{schema::tensor::buffer.id, i == 4 ? 1 : 0}},
                              {{schema::tensor::type.id, static_cast<int>(type)}}));
    }
    namespace field = schema::subgraph;
    return table({{field::tensors.id, list(tensors)},
                  {field::inputs.id, list(inputs)},
                  {field::outputs.id, list(outputs)},
                  {field::operators.id, list(operations)}});
  }

  Table signature(const std::string& key, int index, int input, int output) {
    const auto port = [&](const std::string& name, int tensor) {
      namespace field = schema::signature_port;
      return list<Table>({table({{field::name.id, text(name)}}, {{field::tensor.id, tensor}})});
    };
    namespace field = schema::signature;
    return table({{field::inputs.id, port("x", input)},
                  {field::outputs.id, port("y", output)},
                  {field::key.id, text(key)}},
                 {{field::subgraph.id, index}});
  }

  flatbuffers::FlatBufferBuilder file_;
};

TEST_CASE("a variable that one signature writes is state in the others") {
  for (const std::string& backend : built_backends()) {
    for (const bool both_initialize : {true, false}) {
      CAPTURE(backend, both_initialize);
      const TwoSignatures file(both_initialize);
      Runner reader = file.runner(backend, "");
      Runner writer = file.runner(backend, "write");
      const auto reads = [&](const Numbers& kept) {
        require(reader.run());
        CHECK(elements_of(checked(reader.output("output_0"))) == kept);
        CHECK(elements_of(checked(reader.output("output_1"))) == Numbers{1, 1});
      };
      reads({1, 1});

      const AnyTensor x = floats({2}, {5, 7});
      require(writer.bind("x", x));
      require(writer.run());
      const std::vector<StateValue> state = checked(writer.save());
      REQUIRE(state.size() == 1);
      require(reader.restore(state));
      for (int run = 0; run < 3; ++run) reads({5, 7});
      require(writer.restore(checked(reader.save())));
      require(reader.reset());
      reads({1, 1});
    }
  }
}

TEST_CASE("runners of sibling signatures work on one set of variables") {
  for (const std::string& backend : built_backends()) {
    CAPTURE(backend);
    const Model reading = TwoSignatures(false).load(backend, "");
    const Model writing = checked(reading.signature("write"));
    CHECK(writing.info().signature == "write");
    std::optional<Runner> first = checked(reading.runner());
    Runner apart = checked(reading.runner());
    Runner writer = checked(writing.runner(*first));
    const auto kept = [](Runner& reader) {
      require(reader.run());
      return elements_of(checked(reader.output("output_0")));
    };
    const AnyTensor x = floats({2}, {5, 7});
    require(writer.bind("x", x));
    CHECK(kept(*first) == Numbers{1, 1});
    require(writer.run());
    CHECK(elements_of(checked(first->output("output_0"))) == Numbers{1, 1});
    CHECK(kept(*first) == Numbers{5, 7});
    CHECK(kept(apart) == Numbers{1, 1});

    // A later runner finds the variables as they are, even once the last to use them is gone.
    Runner reader = checked(reading.runner(writer));
    first.reset();
    const std::vector<StateValue> saved = checked(reader.save());
    CHECK(elements_of(saved.at(0).tensor) == Numbers{5, 7});
    require(writer.reset());
    CHECK(kept(reader) == Numbers{1, 1});
    require(writer.restore(saved));
    CHECK(kept(reader) == Numbers{5, 7});

    require(reading.unload());
    CHECK(reading.signature("write").error().code == ErrorCode::unavailable);
    require(writer.run());
    CHECK(elements_of(checked(writer.output("y"))) == Numbers{5, 7});
  }
}

TEST_CASE("runners share declared state too") {
  for (const std::string& backend : built_backends()) {
    CAPTURE(backend);
    const Model model = checked(shared_runtime().load(summing(), only_on(backend, total_as_state)));
    Runner one = checked(model.runner());
    const AnyTensor x = floats({2}, {1, 2});
    require(one.bind("x", x));
    require(one.run());
    Runner other = checked(model.runner(one));
    CHECK(elements_of(checked(one.output("next"))) == Numbers{1, 2});
    require(other.bind("x", x));
    require(other.run());
    CHECK(elements_of(checked(other.output("next"))) == Numbers{2, 4});
    // Its memory has passed to the other runner.
    CHECK_FALSE(one.output("next").ok());
    require(one.run());
    CHECK(elements_of(checked(one.output("y"))) == Numbers{9, 36});
  }
}

TEST_CASE("what is no sibling is refused") {
  const TwoSignatures file(true);
  const Model model = file.load("cpu", "");
  Runner stranger = file.runner("cpu", "write");
  CHECK(model.runner(stranger).error().code == ErrorCode::invalid_argument);
  CHECK(model.signature("erase").error().message.find("it has 'write'") != std::string::npos);
  CHECK(model.signature("write", R"({"shapes": {"z": [2]}})").error().code == ErrorCode::invalid_option);
  CHECK(checked(shared_runtime().load(squaring())).signature("write").error().code ==
        ErrorCode::invalid_argument);
}

}  // namespace
}  // namespace inlay::test
