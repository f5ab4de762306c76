// What users have stored must open in every later release. Nothing that is asserted here may be changed, and
// no file in tests/formats/inlay/files may be written again: a new version of the format adds a file.

#include <algorithm>
#include <map>

#include <inlay/ops/control.hpp>
#include <inlay/ops/custom.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/sampling.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/formats/inlay/container.hpp"
#include "tests/cache/stored.hpp"
#include "tests/docs/sample_nodes.hpp"

namespace inlay::test {
namespace {

template <class... Enums>
constexpr bool count_from_zero(Enums... values) {
  int expected = 0;
  return ((static_cast<int>(values) == expected++) && ...);
}

TEST_CASE("stored enumerations keep their numbers") {
  using namespace op;
  {
    using enum DataType;
    CHECK(count_from_zero(f32, f16, bf16, f64, i8, u8, i16, u16, i32, u32, i64, u64, boolean));
  }
  {
    using enum UnaryFunction;
    CHECK(count_from_zero(identity, clamp, leaky_relu, sigmoid, tanh, silu, hard_sigmoid, hard_swish, gelu,
                          gelu_tanh, elu, softplus, affine, neg, abs, sign, square, sqrt, rsqrt, reciprocal,
                          exp, log, erf, floor, ceil, round, sin, cos, tan, asin, acos, atan, sinh, cosh,
                          asinh, acosh, atanh, bitwise_not, logical_not, is_nan, is_inf));
  }
  {
    using enum BinaryFunction;
    CHECK(count_from_zero(add, sub, mul, div, floor_div, floor_mod, trunc_mod, pow, min, max,
                          squared_difference, prelu, atan2, bitwise_and, bitwise_or, bitwise_xor, shift_left,
                          shift_right, equal, not_equal, less, less_equal, greater, greater_equal));
  }
  {
    using enum Coordinates;
    CHECK(count_from_zero(half_pixel, half_pixel_symmetric, pytorch_half_pixel, align_corners, asymmetric,
                          tf_half_pixel_for_nn, tf_crop_and_resize));
  }
  CHECK(count_from_zero(AspectRatio::stretch, AspectRatio::not_larger, AspectRatio::not_smaller));
  CHECK(count_from_zero(Cell::rnn, Cell::gru, Cell::lstm));
  CHECK(count_from_zero(FilterLayout::ohwi, FilterLayout::oihw, FilterLayout::ihwo));
  CHECK(count_from_zero(GridUnits::corner_edges, GridUnits::corner_centres, GridUnits::cells));
  CHECK(count_from_zero(Interpolation::nearest, Interpolation::linear, Interpolation::cubic));
  CHECK(count_from_zero(Outside::zeros, Outside::border, Outside::reflection));
  CHECK(count_from_zero(Padding::given, Padding::same_upper, Padding::same_lower));
  CHECK(
      count_from_zero(PadMode::constant, PadMode::edge, PadMode::reflect, PadMode::symmetric, PadMode::wrap));
  CHECK(count_from_zero(PoolFunction::max, PoolFunction::average));
  CHECK(count_from_zero(ReduceFunction::sum, ReduceFunction::mean, ReduceFunction::max, ReduceFunction::min,
                        ReduceFunction::product));
  CHECK(count_from_zero(RoiFunction::average_of_samples, RoiFunction::max_of_samples,
                        RoiFunction::max_of_cells));
  CHECK(count_from_zero(Rounding::prefer_floor, Rounding::prefer_ceil, Rounding::floor, Rounding::ceil));
  CHECK(count_from_zero(ScatterFunction::replace, ScatterFunction::add, ScatterFunction::mul,
                        ScatterFunction::min, ScatterFunction::max));
}

Options options_with_scale() {
  const auto kernel = [](const Attributes& attributes, OpInputs inputs, const OpOutputs& outputs) {
    for (std::int64_t i = 0; i < inputs[0].shape.count(); ++i)
      static_cast<float*>(outputs[0].data)[i] =
          inputs[0].as<float>()[i] * static_cast<float>(attributes.real("by"));
    return Status();
  };
  const auto same_shape = [](const Attributes&, OpInputs, std::span<TensorInfo>) { return Status(); };
  return {
      .operators = {std::make_shared<CustomOperator>(CustomOperator{"test", "Scale", same_shape, kernel})}};
}

/// The outputs of a second run, which shows that variables are carried.
std::vector<AnyTensor> second_run(const Model& model, const std::vector<AnyView>& inputs) {
  Runner runner = checked(model.runner());
  for (std::size_t i = 0; i < inputs.size(); ++i) require(runner.bind(model.inputs()[i].name, inputs[i]));
  require(runner.run());
  require(runner.run());
  std::vector<AnyTensor> outputs;
  for (std::size_t i = 0; i < model.outputs().size(); ++i)
    outputs.push_back(checked(AnyTensor::copy_of(checked(runner.output(i)))));
  return outputs;
}

// Each file carries, as extra files, its inputs and the outputs that it gave when it was written.
TEST_CASE("a file of each version of the format gives the answers that it gave") {
  for (std::uint32_t version = 1; version <= detail::store::format_version; ++version) {
    const std::string path = detail::text("tests/formats/inlay/files/version_", version, ".inlay");
    const Model model = checked(shared_runtime().load(path, options_with_scale()));
    const std::map<std::string, SharedBytes> files(model.info().extra_files.begin(),
                                                   model.info().extra_files.end());
    std::vector<AnyView> inputs;
    for (const PortInfo& port : model.inputs()) {
      Shape shape = port.shape;
      for (std::int64_t& dim : shape) dim = is_number(dim) ? dim : 8;
      inputs.emplace_back(port.type, shape, files.at(port.name).bytes.data());
    }
    const std::vector<AnyTensor> outputs = second_run(model, inputs);
    CHECK(outputs.size() + inputs.size() == files.size());
    CHECK(model.inputs()[0].dimension_names[0] == "rows");
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      INFO(model.outputs()[i].name);
      const AnyView got = outputs[i];
      const std::span<const std::byte> want = files.at(model.outputs()[i].name).bytes;
      REQUIRE(got.bytes() == want.size());
      CHECK(relative_error(got, AnyView(got.type, got.shape, want.data())) < 1e-4);
    }
    require_error(shared_runtime().load(path), ErrorCode::unsupported, "'Scale'");
  }
}

/// One graph with every operator.
class Sampler : public GraphBuilder {
 public:
  explicit Sampler(const std::shared_ptr<const CustomOperator>& scale) {
    const ValueId rows = input("rows", DataType::f32, {dimension("rows"), 8});
    fed.push_back(random_tensor(DataType::f32, {8, 8}, 99));
    for (const SampleNode& sample : sample_nodes()) {
      for (const DataType type : {DataType::f32, DataType::i32, DataType::boolean, DataType::u8}) {
        if (add_sample(sample, {type})) break;
      }
    }
    expose(add(op::Custom(scale, {{{.name = "by", .reals = {2.5}}}}), {rows}));
    const ValueId flat = add(op::Reshape{}, {rows, integers({-1})});
    expose(add(op::Squeeze{}, {add(op::Unsqueeze{}, {flat, integers({0})}), integers({0})}));
    expose(add(op::ShapeOf{.end = 1}, {rows}));
    const ValueId total = variable("total", scalar(DataType::f32, 1));
    assign(total, add(op::Binary{}, {total, total}));
    expose(total);
    add_attributes(rows);
    add_quantized(rows);
    add_control_flow(rows);
  }

  std::vector<AnyTensor> fed;

 private:
  void expose(ValueId value) {
    const Node* node = producer(value);
    output(detail::text(graph().outputs.size(), ' ', node != nullptr ? node->op.label() : "value"), value);
  }

  ValueId random_constant(DataType type, const Shape& shape, double bound = 1,
                          std::shared_ptr<const Quantization> quantization = nullptr) {
    return constant(random_tensor(type, shape, ++seed_, -bound, bound), std::move(quantization));
  }

  ValueId shared_input(const TensorInfo& like, int position) {
    const std::string name = detail::text(like.type, like.shape, position);
    if (!inputs_.contains(name)) {
      inputs_[name] = input(name, like.type, like.shape, like.quantization);
      const bool is_index = like.type == DataType::i64;
      const double high = is_float(like.type)              ? 0.9
                          : like.type == DataType::boolean ? 1
                          : like.shape.rank() == 1         ? 0
                                                           : 7;
      fed.push_back(
          random_tensor(like.type, like.shape, ++seed_, is_index || high == 1 ? 0 : high / 7, high));
    }
    return inputs_[name];
  }

  bool add_sample(const SampleNode& sample, const StoredAs& form) {
    const std::optional<Graph> alone = sample.graph(form);
    if (!alone) return false;
    const Node& node = alone->nodes.at(0);
    std::vector<ValueId> arguments;
    std::vector<StoredAs> stored;
    for (const ValueId id : node.inputs) {
      if (id == no_value) {
        arguments.push_back(no_value);
      } else if (const Value& value = (*alone)[id]; !value.is_constant()) {
        arguments.push_back(shared_input(value, static_cast<int>(arguments.size())));
      } else {
        arguments.push_back(is_float(value.type) ? random_constant(value.type, value.shape)
                                                 : constant(value));
      }
    }
    for (const ValueId id : node.outputs) stored.push_back({(*alone)[id].type, (*alone)[id].quantization});
    for (const ValueId result : add_many(node.op, arguments, sample.outputs, stored)) expose(result);
    return true;
  }

  /// Those that the samples leave at their defaults, nested ones that share a name among them.
  void add_attributes(ValueId rows) {
    const ValueId image = add(op::Reshape{}, {rows, integers({1, -1, 4, 2})});
    const op::Conv conv{
        {{2, 1}, {1, 2}, {1, 0}, {0, 2}}, 2, op::FilterLayout::oihw, Activation::clamp(-0.25F, 0.5F)};
    expose(add(conv,
               {image, random_constant(DataType::f32, {4, 1, 3, 2}), random_constant(DataType::f32, {4})}));
    const op::Recurrent cell{.reverse = true,
                             .gate = {UnaryFunction::hard_sigmoid, 0.25F, 0.5F},
                             .output = {UnaryFunction::affine, 2, 1},
                             .clip = 3};
    expose(add(cell, {add(op::Reshape{}, {rows, integers({-1, 1, 8})}),
                      random_constant(DataType::f32, {8, 8}), random_constant(DataType::f32, {8, 2})}));
    expose(add(op::Pad{op::PadMode::reflect}, {rows, integers({0, 2, 0, 1})}));
  }

  void add_quantized(ValueId rows) {
    const ValueId bytes = add(op::Quantize{}, {rows}, {DataType::i8, quantized(1.0F / 64, -3)});
    const auto per_column = std::make_shared<Quantization>(Quantization{{0.5F, 0.25F}, {0, 0}, 1});
    const auto in_blocks = std::make_shared<Quantization>(Quantization{{0.5F, 1, 2, 4}, {0, 1, 2, 3}, 0, 4});
    expose(add(op::MatMul{},
               {add(op::Dequantize{}, {bytes}), random_constant(DataType::i8, {8, 2}, 100, per_column)}));
    expose(add(op::Dequantize{}, {random_constant(DataType::i8, {8, 2}, 100, in_blocks)}));
    expose(add(op::Reinterpret{}, {bytes}, {DataType::u8}));
  }

  void add_control_flow(ValueId rows) {
    const auto branch = [](UnaryFunction function) {
      GraphBuilder b;
      b.output("y", b.add(op::Unary{{function}}, {b.input("x", DataType::f32, {unknown_dim, 8})}));
      return std::make_shared<const Graph>(checked(std::move(b).finish()));
    };
    GraphBuilder body;
    body.input("trip", DataType::i64, {});
    const ValueId condition = body.input("condition", DataType::boolean, {});
    const ValueId x = body.input("x", DataType::f32, {unknown_dim, 8});
    body.output("condition", condition);
    body.output("y",
                body.add(op::If{branch(UnaryFunction::cos), branch(UnaryFunction::neg)}, {condition, x}));
    expose(add(op::Loop{std::make_shared<const Graph>(checked(std::move(body).finish())), 1},
               {scalar(DataType::i64, 3), scalar(DataType::boolean, 1), rows}));
  }

  std::map<std::string, ValueId> inputs_;
  unsigned seed_ = 0;
};

// Run by name, once, when the format gets a new version.
TEST_CASE("write the file of this version", "[.]") {
  const std::string path =
      detail::text("tests/formats/inlay/files/version_", detail::store::format_version, ".inlay");
  REQUIRE_FALSE(fs::exists(path));
  Options options = options_with_scale();
  options.backends = {"reference"};
  options.rewrite = false;
  Sampler sampler(options.operators[0]);
  const std::vector<AnyTensor> fed = sampler.fed;
  const Model model = checked(shared_runtime().load(checked(std::move(sampler).finish()), options));
  SaveOptions contents{.prepared = false};
  const auto carry = [&](const std::vector<PortInfo>& ports, const std::vector<AnyTensor>& tensors) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const AnyView tensor = tensors[i];
      const auto* start = static_cast<const std::byte*>(tensor.data);
      contents.extra_files.emplace_back(ports[i].name, std::vector(start, start + tensor.bytes()));
    }
  };
  carry(model.inputs(), fed);
  carry(model.outputs(), second_run(model, {fed.begin(), fed.end()}));
  require(model.save(path, contents));
}

}  // namespace
}  // namespace inlay::test
