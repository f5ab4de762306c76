#include "tests/fuzz/random_graph.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <inlay/builder.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::test {
namespace {

using Axes = std::vector<std::int64_t>;

/// Adds each node to two graphs. The twin knows all its sizes, which is how the generator learns them.
class Generator {
 public:
  Generator(unsigned seed, bool quantize)
      : state_(seed * 0x9e3779b97f4a7c15U + 1),
        hide_sizes_(one_in(3)),
        quantize_(quantize),
        usual_type_(seed % 2 == 0 ? DataType::i8 : DataType::u8) {}

  Case generate(int nodes) {
    using Layer = ValueId (Generator::*)(ValueId);
    constexpr Layer layers[] = {
        &Generator::unary,  &Generator::binary,    &Generator::binary,    &Generator::binary,
        &Generator::select, &Generator::transpose, &Generator::transpose, &Generator::reshape,
        &Generator::slice,  &Generator::concat,    &Generator::pad,       &Generator::gather,
        &Generator::reduce, &Generator::softmax,   &Generator::matmul,    &Generator::conv,
        &Generator::conv,   &Generator::pool,      &Generator::resize,    &Generator::expand};
    Shape first;
    for (std::int64_t rank = between(2, 4); rank > 0; --rank) first.push_back(size());
    values_.push_back(perhaps_rounded(input(first)));
    while (std::ssize(values_) <= nodes) {
      const ValueId x = one_in(4) ? pick(values_) : values_.back();
      const ValueId y = (this->*layers[between(0, std::ssize(layers) - 1)])(x);
      // Some choices do not fit the shape; the next ones will.
      if (twin_.take_error() && y != no_value && shape(y).count() <= most_elements && shape(y).count() != 0 &&
          shape(y).rank() != 0) {
        values_.push_back(perhaps_rounded(y));
      }
    }
    for (const ValueId value : values_) {
      if (value == values_.back() || one_in(6)) graph_.expose(counterparts_[value]);
    }
    return std::move(graph_);
  }

 private:
  static constexpr std::int64_t most_elements = 20000;

  std::int64_t between(std::int64_t least, std::int64_t most) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return least + static_cast<std::int64_t>((state_ >> 33) % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(int chances) { return between(1, chances) == 1; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  std::int64_t size() { return pick<std::int64_t>({1, 1, 2, 3, 4, 5, 6, 8, 9, 17}); }
  Shape shape(ValueId x) const { return twin_[x].shape; }
  int axis_of(ValueId x) { return static_cast<int>(between(0, shape(x).rank() - 1)); }
  /// The same axis, sometimes counted from the end.
  std::int64_t spelled(int axis, ValueId x) { return one_in(2) ? axis : axis - shape(x).rank(); }

  ValueId pair(ValueId in_twin, ValueId in_graph) {
    counterparts_.resize(std::max(counterparts_.size(), static_cast<std::size_t>(in_twin) + 1), no_value);
    counterparts_[in_twin] = in_graph;
    return in_twin;
  }
  AnyTensor tensor(const Shape& dims, double low, double high) {
    return random_tensor(DataType::f32, dims, static_cast<unsigned>(between(0, 1 << 30)), low, high);
  }
  ValueId input(const Shape& dims) {
    const AnyTensor fed = tensor(dims, 0.25, 1.5);
    return pair(twin_.fed_input(fed), graph_.fed_input(fed, nullptr, hide_sizes_));
  }
  ValueId constant(const AnyView& elements) {
    return pair(twin_.constant(elements), graph_.constant(elements));
  }
  ValueId constant(const Shape& dims, double low = 0.25, double high = 1.5) {
    return constant(tensor(dims, low, high));
  }
  ValueId integers(const Axes& list) { return pair(twin_.integers(list), graph_.integers(list)); }
  /// Mostly positive, so that sums do not cancel, and scaled to keep them near 1.
  ValueId weights(const Shape& dims, std::int64_t terms, int output_axis) {
    const auto unit = 1 / static_cast<double>(terms);
    if (!quantize_ || one_in(8)) return constant(dims, -0.5 * unit, 2.5 * unit);
    const DataType type = one_in(4) ? usual_type_ : DataType::i8;
    const auto zero =
        static_cast<std::int32_t>((type == DataType::u8 ? 120 : 0) + (one_in(5) ? between(-9, 0) : 0));
    auto quantization = std::make_shared<Quantization>();
    if (one_in(2)) quantization->axis = output_axis;
    for (std::int64_t scales = one_in(2) ? dims[quantization->axis] : 1; scales > 0; --scales) {
      quantization->scales.push_back(static_cast<float>(unit * static_cast<double>(between(50, 100)) / 4000));
      quantization->zero_points.push_back(zero);
    }
    const AnyTensor stored =
        random_tensor(type, dims, static_cast<unsigned>(between(0, 1 << 30)), zero - 20, zero + 127);
    return add(op::Dequantize{},
               {pair(twin_.constant(stored, quantization), graph_.constant(stored, quantization))});
  }

  /// Through integers and back, as a QDQ model has it. Some ranges are too narrow, and saturate.
  ValueId perhaps_rounded(ValueId x) {
    if (!quantize_ || one_in(5)) return x;
    // Exporters give an operator that moves or picks elements the quantisation of its input.
    if (!last_form_.quantization || !one_in(3)) {
      const DataType type =
          one_in(8) ? pick<DataType>({DataType::i8, DataType::u8, DataType::i16}) : usual_type_;
      const std::int64_t zero = (one_in(3) ? 0 : between(0, 128)) - (type == DataType::u8 ? 0 : 128);
      const float scale = static_cast<float>(between(50, 300)) * (type == DataType::i16 ? 1e-6F : 1e-4F);
      last_form_ = {type, quantized(one_in(8) ? 0x1p-6F : scale, static_cast<std::int32_t>(zero))};
    }
    const ValueId stored = add(op::Quantize{}, {x}, last_form_);
    graph_.expose(counterparts_[stored]);
    return add(op::Dequantize{}, {stored});
  }

  ValueId add(const Op& op, std::vector<ValueId> inputs, const StoredAs& stored = {}) {
    const ValueId y = twin_.add(op, inputs, stored);
    if (!twin_.status()) return y;
    for (ValueId& input : inputs) input = input == no_value ? no_value : counterparts_[input];
    return pair(y, graph_.add(op, inputs, stored));
  }

  /// An earlier value of x's shape, or a new input or constant that broadcasts to it.
  ValueId partner(ValueId x) {
    std::vector<ValueId> alike;
    std::copy_if(values_.begin(), values_.end(), std::back_inserter(alike),
                 [&](ValueId other) { return shape(other) == shape(x); });
    if (!alike.empty() && one_in(2)) return pick(alike);
    Shape dims;
    for (int axis = static_cast<int>(between(0, shape(x).rank())); axis < shape(x).rank(); ++axis)
      dims.push_back(one_in(3) ? 1 : shape(x)[axis]);
    return perhaps_rounded(one_in(3) ? input(dims) : constant(dims));
  }

  ValueId unary(ValueId x) {
    using enum UnaryFunction;
    return add(op::Unary{pick<Activation>({Activation::relu(),
                                           Activation::clamp(0.4F, 1.2F),
                                           {leaky_relu, 0.1F},
                                           {sigmoid},
                                           {tanh},
                                           {silu},
                                           {gelu},
                                           {hard_swish},
                                           {abs},
                                           {softplus},
                                           {affine, -0.5F, 2}})},
               {x});
  }
  ValueId binary(ValueId x) {
    using enum BinaryFunction;
    const BinaryFunction function = pick<BinaryFunction>({add, add, add, mul, min, max, prelu});
    if (one_in(8))
      return this->add(op::Binary{one_in(2) ? div : sub}, {x, constant({shape(x).back()}, -1.5, -0.5)});
    const ValueId other = partner(x);
    return this->add(op::Binary{function}, one_in(2) ? std::vector{x, other} : std::vector{other, x});
  }
  ValueId select(ValueId x) {
    const ValueId condition =
        add(op::Binary{BinaryFunction::less}, {input({shape(x).back()}), constant(Shape())});
    return add(op::Where{}, {condition, x, partner(x)});
  }
  ValueId transpose(ValueId x) {
    Axes order(shape(x).rank());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = 1; i < order.size(); ++i)
      std::swap(order[i], order[between(0, static_cast<std::int64_t>(i))]);
    return add(op::Transpose{order}, {x});
  }
  ValueId reshape(ValueId x) {
    if (shape(x).rank() < 5 && one_in(4))
      return add(op::Unsqueeze{}, {x, integers({between(0, shape(x).rank())})});
    Axes dims;
    std::int64_t left = shape(x).count();
    for (int axis = 0; axis < 3 && !one_in(5); ++axis) {
      const std::int64_t wanted = axis < shape(x).rank() && one_in(2) ? shape(x)[axis] : size();
      dims.push_back(std::gcd(wanted, left));
      left /= dims.back();
    }
    dims.push_back(one_in(2) ? -1 : left);
    return add(op::Reshape{}, {x, integers(dims)});
  }
  ValueId slice(ValueId x) {
    const int axis = axis_of(x);
    const std::int64_t length = shape(x)[axis];
    const std::int64_t step = pick<std::int64_t>({1, 1, 1, 2, -1});
    const std::int64_t start = between(0, length - 1);
    const std::int64_t end = step > 0 ? between(start + 1, length + 1) : -length - 1;
    return add(op::Slice{},
               {x, integers({start}), integers({end}), integers({spelled(axis, x)}), integers({step})});
  }
  ValueId concat(ValueId x) {
    const int axis = axis_of(x);
    std::vector<ValueId> parts = {x};
    for (const ValueId other : values_) {
      Shape dims = shape(other);
      if (dims.rank() == shape(x).rank()) dims[axis] = shape(x)[axis];
      if (dims == shape(x) && parts.size() < 4 && one_in(2))
        parts.insert(one_in(2) ? parts.begin() : parts.end(), other);
    }
    return add(op::Concat{spelled(axis, x)}, parts);
  }
  ValueId pad(ValueId x) {
    Axes pads(2 * static_cast<std::size_t>(shape(x).rank()));
    for (std::int64_t& cells : pads) cells = one_in(3) ? between(1, 2) : 0;
    using enum op::PadMode;
    return add(op::Pad{pick<op::PadMode>({constant, constant, edge, wrap})}, {x, integers(pads)});
  }
  ValueId gather(ValueId x) {
    const int axis = axis_of(x);
    Axes indices(between(1, 4));
    for (std::int64_t& index : indices) index = between(-shape(x)[axis], shape(x)[axis] - 1);
    return add(
        op::Gather{spelled(axis, x)},
        {x, indices.size() == 1 ? constant(AnyView(DataType::i64, {}, indices.data())) : integers(indices)});
  }
  ValueId expand(ValueId x) {
    Axes dims;
    for (const std::int64_t dim : shape(x)) dims.push_back(dim == 1 ? size() : one_in(2) ? 1 : dim);
    return add(op::Expand{}, {x, integers(dims)});
  }
  ValueId reduce(ValueId x) {
    Axes axes;
    for (int axis = 0; axis < shape(x).rank(); ++axis) {
      if (one_in(3)) axes.push_back(spelled(axis, x));
    }
    using enum op::ReduceFunction;
    return add(op::Reduce{pick<op::ReduceFunction>({mean, max, min}), one_in(2)}, {x, integers(axes)});
  }
  ValueId softmax(ValueId x) {
    const int axis = axis_of(x);
    return one_in(2) ? add(op::Softmax{spelled(axis, x)}, {x})
                     : add(op::Normalize{spelled(axis, x), 0.5F, true}, {x});
  }
  ValueId matmul(ValueId x) {
    const std::int64_t depth = shape(x).back();
    const std::int64_t columns = one_in(2) ? depth : size();
    if (one_in(4))
      return add(op::Binary{BinaryFunction::div},
                 {add(op::MatMul{true}, {x, x}),
                  constant({}, static_cast<double>(depth), static_cast<double>(depth))});
    const bool transposed = one_in(2);
    return add(
        op::MatMul{transposed},
        {x, weights(transposed ? Shape{columns, depth} : Shape{depth, columns}, depth, transposed ? 0 : 1),
         one_in(2) ? constant({columns}) : no_value});
  }

  Window window(int axes, const Axes& kernel) {
    Window window;
    for (int axis = 0; axis < axes; ++axis) {
      window.strides.push_back(one_in(3) ? 2 : 1);
      window.dilations.push_back(one_in(5) ? 2 : 1);
      window.pads_before.push_back(between(0, kernel[axis] / 2));
      window.pads_after.push_back(between(0, kernel[axis] / 2));
    }
    return one_in(2) ? Window{window.strides, {}, {}, {}, Padding::same_upper} : window;
  }
  Axes kernel(int axes) {
    Axes sizes(axes, pick<std::int64_t>({1, 2, 3, 3, 5}));
    if (one_in(4)) sizes[0] = between(1, 3);
    return sizes;
  }
  /// Half of the time as a channels-first model has it.
  ValueId on_image(ValueId x, FunctionRef<ValueId(ValueId, int)> layer) {
    const int rank = shape(x).rank();
    if (rank != 3 && rank != 4) return no_value;
    if (one_in(2)) return layer(x, rank - 2);
    const ValueId y = layer(add(op::Transpose{rank == 3 ? Axes{0, 2, 1} : Axes{0, 2, 3, 1}}, {x}), rank - 2);
    return add(op::Transpose{rank == 3 ? Axes{0, 2, 1} : Axes{0, 3, 1, 2}}, {y});
  }
  ValueId conv(ValueId x) {
    return on_image(x, [&](ValueId image, int axes) {
      const std::int64_t channels = shape(image).back();
      const std::int64_t groups = one_in(3) ? channels : one_in(3) ? std::gcd(channels, size()) : 1;
      const std::int64_t outputs = one_in(2) ? channels : groups * (groups == 1 ? size() : between(1, 3));
      const Axes taps = kernel(axes);
      Shape filter{outputs};
      for (const std::int64_t tap : taps) filter.push_back(tap);
      filter.push_back(channels / groups);
      const std::vector<ValueId> inputs = {image, weights(filter, filter.count() / outputs, 0),
                                           one_in(2) ? constant({outputs}) : no_value};
      return one_in(6) ? add(op::ConvTranspose{window(axes, taps), groups}, inputs)
                       : add(op::Conv{window(axes, taps), groups}, inputs);
    });
  }
  ValueId pool(ValueId x) {
    return on_image(x, [&](ValueId image, int axes) {
      op::Pool pool{one_in(2) ? op::PoolFunction::max : op::PoolFunction::average,
                    kernel(axes),
                    {},
                    one_in(3),
                    one_in(2)};
      pool.window = window(axes, pool.kernel);
      pool.window.dilations.clear();
      return add(pool, {image});
    });
  }
  ValueId resize(ValueId x) {
    op::Resize resize{static_cast<op::Interpolation>(between(0, 1)),
                      static_cast<op::Coordinates>(between(0, 4))};
    resize.axes = {axis_of(x)};
    return add(resize, {x, no_value, integers({size()})});
  }

  std::uint64_t state_;
  bool hide_sizes_;
  bool quantize_;
  DataType usual_type_;
  StoredAs last_form_;
  Case graph_;
  Case twin_;
  /// By the twin's values, the graph's.
  std::vector<ValueId> counterparts_;
  std::vector<ValueId> values_;
};

}  // namespace

Case random_graph(unsigned seed, int nodes) { return Generator(seed, false).generate(nodes); }

Case random_quantized_graph(unsigned seed, int nodes) { return Generator(seed, true).generate(nodes); }

}  // namespace inlay::test
