#include "tests/backends/cpu/quantized/quantized.hpp"
#include "tests/backends/packs/forged.hpp"

namespace inlay::test {
namespace {

std::vector<AnyTensor> run_case(const Model& model, const Case& c) {
  std::vector<NamedInput> inputs;
  for (const AnyTensor& tensor : c.fed()) inputs.push_back({model.inputs()[inputs.size()].name, tensor});
  return checked(model.run(inputs));
}

TEST_CASE("forged packs give wrong numbers, and nothing worse") {
  const op::Conv conv{{.padding = Padding::same_upper}, 1, op::FilterLayout::ohwi};
  const op::Conv depthwise{conv.window, 24, op::FilterLayout::ohwi};
  const std::vector<Case> cases = {
      product_case(op::MatMul{}, {9, 300}, {300, 70}, 1, 300, {.small_weights = true}),
      product_case(op::MatMul{}, {9, 300}, {300, 70}, 1, 300, {.scales = Scales::zero_per_channel}),
      product_case(op::MatMul{}, {9, 300}, {300, 70}, 1, 300, {.scales = Scales::shared_zero}),
      product_case(op::MatMul{}, {2, 300}, {300, 70}, 1, 300,
                   {.input = DataType::f32, .output = DataType::f32}),
      product_case(conv, {1, 12, 12, 16}, {24, 3, 3, 16}, 0, 144, {}),
      product_case(depthwise, {1, 12, 12, 24}, {24, 3, 3, 1}, 0, 9, {}),
      two_layers()};
  const Folder folder;
  for (const std::string isa : isa_names) {
    const Options options = options_of(R"({"backends": ["cpu"], "cpu": {"isa": ")" + isa + "\"}}");
    for (const Case& c : cases) {
      const Model honest = checked(shared_runtime().load(c.built(), options));
      for (const std::byte filler : {std::byte{0x7f}, std::byte{0x80}, std::byte{0xff}}) {
        CAPTURE(isa, &c - cases.data(), filler);
        require(honest.save(folder / "model.inlay"));
        REQUIRE(forge_packs(folder / "model.inlay", filler) > 0);
        const Model forged = checked(shared_runtime().load(folder / "model.inlay", options));
        CHECK(forged.info().precompiled);
        CHECK(relative_error(run_case(forged, c)[0], run_case(honest, c)[0]) > 0);
      }
    }
  }
}

TEST_CASE("a prepared section serves any number of threads") {
  Case c = two_layers();
  c.expose(c.add(op::Conv{}, {c.random_input({1, 14, 14, 16}), c.random_constant({16, 3, 3, 16})}));
  const Folder folder;
  require(checked(shared_runtime().load(c.built(), options_of(R"({"cpu": {"threads": 1}})")))
              .save(folder / "model.inlay"));
  const Model model =
      checked(shared_runtime().load(folder / "model.inlay", options_of(R"({"cpu": {"threads": 32}})")));
  CHECK(model.info().precompiled);
  check_answers(model, c);
}

}  // namespace
}  // namespace inlay::test
