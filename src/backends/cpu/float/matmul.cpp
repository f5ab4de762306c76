#include <algorithm>

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/conv/matrix_conv.hpp"
#include "kernels/cpu/gemm/gemm.hpp"
#include "kernels/cpu/gemm/vector_matrix.hpp"
#include "src/backends/cpu/float/bf16_storage.hpp"
#include "src/backends/cpu/float/conv_layer.hpp"
#include "src/backends/cpu/quantized/narrow_weights.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// The last axes of b as a matrix, without its data.
MatrixView matrix_of(const Shape& shape, const Shape& strides, bool transposed) {
  const int rank = shape.rank();
  if (rank == 1) return {nullptr, to_size(shape[0]), 1, strides[0], 0};
  const int depth = transposed ? rank - 1 : rank - 2;
  const int columns = transposed ? rank - 2 : rank - 1;
  return {nullptr, to_size(shape[depth]), to_size(shape[columns]), strides[depth], strides[columns]};
}

struct MatMulKernel final : Kernel {
  const Machine& machine;
  bool transposed;
  GemmEpilogue epilogue;
  Shape constant_shape = Shape::unknown_rank();  // of b, if it is packed
  Memory packed;
  NextWeights next;
  const GemmKernel* packer = nullptr;

  MatMulKernel(const Machine& target, bool transpose_b, GemmEpilogue finish)
      : machine(target), transposed(transpose_b), epilogue(std::move(finish)) {}

  bool is_packed() const { return constant_shape.has_rank(); }

  bool reads_strided(std::size_t index, const Layout& layout) const override {
    if (index == op::product_x) return layout.strides.back() == 1 || layout.shape.back() == 1;
    return index == op::product_weights;
  }
  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override;
};

// The axes along which b repeats join the rows of a, so that each matrix of b makes one product.
class MatMulStep final : public Step {
 public:
  INLAY_COLD MatMulStep(const MatMulKernel& kernel, const Argument& a, const Shape& b_shape,
                        const Shape& b_strides)
      : kernel_(kernel),
        pool_(kernel.machine.pool),
        multiply_vector_(vector_matrix_kernel(kernel.machine.isa)),
        b_(matrix_of(b_shape, b_strides, kernel.transposed)) {
    const RowMap rows = map_axes(a, b_shape, b_strides);
    packer_ = kernel.is_packed() ? kernel.packer
                                 : &choose_gemm(kernel.machine, {rows.rows(), b_.rows, b_.columns, true});
    matrix_floats_ = packer_->packed_floats(b_.rows, b_.columns);
    const size_t products = a_places_.rows();
    threads_ = pool_.threads_for(products * packer_->cycles(rows.rows(), b_.rows, b_.columns));
    if (kernel.is_packed()) {
      method_ = Method::packed;
    } else if (is_better_unpacked(rows.rows(), b_)) {
      method_ = Method::unpacked;
    } else {
      method_ = products % threads_ == 0 || products >= 4 * threads_ ? Method::pack_per_thread
                                                                     : Method::pack_shared;
      const size_t copies = method_ == Method::pack_shared ? 1 : threads_;
      scratch_bytes = copies * round_up(matrix_floats_, cache_line_floats) * sizeof(float);
    }
    gemm_ = GemmPlan(*packer_, rows, b_.rows, b_.columns,
                     method_ == Method::pack_shared ? threads_ : ceil_div(threads_, products));
    reusable_inputs = kernel.epilogue.reusable_inputs();
    algorithm = method_ == Method::packed     ? "gemm"
                : method_ == Method::unpacked ? "vector x matrix"
                                              : "gemm, packed at each run";
    algorithm += packer_->remark();
  }

  Status run(const StepBuffers& buffers) override {
    const GemmOperands all{buffers.inputs[op::product_x].host<float>(),
                           Runs{b_.rows},
                           nullptr,
                           b_.columns,
                           kernel_.epilogue.output(buffers),
                           kernel_.epilogue.bound(buffers),
                           kernel_.next.start<float>()};
    if (method_ == Method::packed) {
      run_packed(all);
    } else if (method_ == Method::unpacked) {
      run_unpacked(all, buffers.inputs[op::product_weights].host<float>());
    } else {
      run_packing(all, buffers.inputs[op::product_weights].host<float>(), buffers.scratch.host<float>());
    }
    return {};
  }

 private:
  enum class Method : std::uint8_t { packed, unpacked, pack_per_thread, pack_shared };

  // Sets the places of the products, and returns the rows of each.
  RowMap map_axes(const Argument& a, const Shape& b_shape, const Shape& b_strides) {
    const int a_batch = std::max(a.shape.rank() - 2, 0);
    const int b_batch = std::max(b_shape.rank() - 2, 0);
    const int batch = std::max(a_batch, b_batch);
    const std::int64_t height = a.shape.rank() > 1 ? a.shape[a_batch] : 1;
    const auto size_at = [](const Shape& shape, int axis) { return axis < 0 ? 1 : shape[axis]; };
    Shape sizes;
    for (int axis = -batch; axis < 0; ++axis) {
      sizes.push_back(std::max(size_at(a.shape, a_batch + axis), size_at(b_shape, b_batch + axis)));
    }

    RowMap rows;
    for (int axis = 0; axis < batch; ++axis) {
      const int a_axis = axis - batch + a_batch;
      const int b_axis = axis - batch + b_batch;
      const ptrdiff_t a_step = size_at(a.shape, a_axis) == 1 ? 0 : a.strides[a_axis];
      const ptrdiff_t out_step = sizes.count(axis + 1, batch) * height * to_signed(b_.columns);
      if (size_at(b_shape, b_axis) == 1) {
        rows.nest(to_size(sizes[axis]), a_step, out_step);
      } else {
        a_places_.nest(to_size(sizes[axis]), a_step, out_step);
        b_places_.nest(to_size(sizes[axis]), b_strides[b_axis], 0);
      }
    }
    rows.nest(to_size(height), a.strides[a_batch], to_signed(b_.columns));
    return rows;
  }

  GemmOperands operands_at(GemmOperands all, size_t index, const float* packed) const {
    const RowMap::Place place = a_places_.at(index);
    all.a += place.in;
    all.out = all.out + place.out;
    all.packed_b = packed;
    return all;
  }

  MatrixView matrix_at(const float* b, size_t index) const {
    MatrixView matrix = b_;
    matrix.data = b + b_places_.at(index).in;
    return matrix;
  }

  void run_packed(const GemmOperands& all) const {
    const size_t blocks = gemm_.blocks();
    pool_.for_each(a_places_.rows() * blocks, threads_, [&](size_t index, size_t /*worker*/) {
      const size_t matrix = index / blocks;
      gemm_.run_block(operands_at(all, matrix, kernel_.packed.buffer.host<float>() + matrix * matrix_floats_),
                      index % blocks);
    });
  }

  void run_unpacked(const GemmOperands& all, const float* b) const {
    const size_t slices = ceil_div(threads_, a_places_.rows());
    pool_.for_each(a_places_.rows() * slices, threads_, [&](size_t index, size_t /*worker*/) {
      const size_t first = part_start(b_.columns, slices, index % slices);
      const size_t count = part_start(b_.columns, slices, index % slices + 1) - first;
      const GemmOperands product = operands_at(all, index / slices, nullptr);
      const MatrixView matrix = matrix_at(b, index / slices).column_range(first, count);
      for (size_t row = 0; row < gemm_.rows().rows(); ++row) {
        const RowMap::Place place = gemm_.rows().at(row);
        multiply_vector_(product.a + place.in, matrix, product.out + place.out + first,
                         product.epilogue.from_channel(first));
      }
    });
  }

  void run_packing(const GemmOperands& all, const float* b, float* scratch) const {
    if (method_ == Method::pack_shared) {
      for (size_t index = 0; index < a_places_.rows(); ++index) {
        pack_in_parallel(*packer_, matrix_at(b, index), scratch, pool_);
        gemm_.run(operands_at(all, index, scratch), pool_);
      }
      return;
    }
    pool_.for_each(a_places_.rows(), threads_, [&](size_t index, size_t worker) {
      float* packed = scratch + worker * round_up(matrix_floats_, cache_line_floats);
      packer_->pack(matrix_at(b, index), packed, b_.rows, 0);
      const GemmOperands product = operands_at(all, index, packed);
      for (size_t block = 0; block < gemm_.blocks(); ++block) gemm_.run_block(product, block);
    });
  }

  const MatMulKernel& kernel_;
  ThreadPool& pool_;
  VectorMatrixKernel multiply_vector_;
  MatrixView b_;
  const GemmKernel* packer_ = nullptr;
  size_t matrix_floats_ = 0;
  RowMap a_places_;  // of each product, in a and in the output
  RowMap b_places_;
  size_t threads_ = 1;
  Method method_ = Method::packed;
  GemmPlan gemm_;
};

Result<std::unique_ptr<Step>> MatMulKernel::plan(const PlanContext& context) const {
  const Argument& a = context.inputs[op::product_x];
  if (is_packed())
    return std::make_unique<MatMulStep>(*this, a, constant_shape, dense_strides(constant_shape));
  const Argument& b = context.inputs[op::product_weights];
  return std::make_unique<MatMulStep>(*this, a, b.shape, b.strides);
}

// The rows are the pixels of a convolution with one tap.
struct FilterKernel final : Kernel {
  const Node& node;
  ThreadPool& pool;
  PackedFilter filter;

  FilterKernel(const Node& matmul, ThreadPool& threads, PackedFilter packed)
      : node(matmul), pool(threads), filter(std::move(packed)) {}

  INLAY_COLD Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    const Shape& a = context.inputs[op::product_x].shape;
    const size_t rows = to_size(a.count(0, a.rank() - 1));
    ConvSizes sizes{.narrow = narrow_tensors(node, context)};
    sizes.axes[width_axis] = {rows, rows};
    return std::make_unique<ConvStep>(filter.method->plan(sizes, pool), filter, filter.epilogue,
                                      filter.method->name());
  }
};

Status supports_matmul(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  return check_float_gemm(graph, node);
}

INLAY_COLD Result<Unit> lower_matmul(NodeId id, Lowering& lowering) {
  const Node& node = lowering.graph().nodes[id];
  if (is_shared_matrix(lowering, node)) return lower_narrow(id, lowering);
  const op::MatMul& matmul = *node.op.as<op::MatMul>();
  const Value& b = lowering.graph()[node.inputs[op::product_weights]];
  MatrixView matrix;
  if (b.is_constant()) matrix = matrix_of(b.shape, dense_strides(b.shape), matmul.transpose_b);
  INLAY_ASSIGN(GemmEpilogue epilogue, GemmEpilogue::of(lowering, node, matmul.activation, matrix.columns));
  const std::optional<FilterShape> filter = matmul_as_filter(id, lowering);
  Unit unit{.nodes = {id}, .inputs = gemm_inputs(lowering.graph(), node), .outputs = node.outputs};
  auto kernel = std::make_unique<MatMulKernel>(lowering.machine(), matmul.transpose_b, std::move(epilogue));
  if (b.is_constant()) {
    const auto matrices = to_size(b.shape.count(0, b.shape.rank() - 2));
    const Shape& y = lowering.graph()[node.outputs[0]].shape;
    const size_t rows =
        y.is_static() ? to_size(y.count()) / std::max<size_t>(matrices * matrix.columns, 1) : 0;
    const GemmKernel& gemm =
        choose_gemm(lowering.machine(), {rows, matrix.rows, matrix.columns, false, matrix.rows});
    kernel->packer = &gemm;
    const size_t floats = gemm.packed_floats(matrix.rows, matrix.columns);
    const auto pack = [&](const float* elements, float* packed) {
      for (size_t index = 0; index < matrices; ++index) {
        matrix.data = elements + index * matrix.rows * matrix.columns;
        pack_in_parallel(gemm, matrix, packed + index * floats, lowering.machine().pool);
      }
    };
    INLAY_ASSIGN(kernel->packed,
                 pack_floats(lowering, text(gemm.layout(), matmul.transpose_b ? ", transposed" : ""),
                             node.inputs[op::product_weights], matrices * floats, pack));
    kernel->next = lowering.next_weights();
    kernel->constant_shape = b.shape;
  }
  if (filter) {
    // Its panels are those of the matrix.
    unit.kernel = std::make_unique<FilterKernel>(
        node, lowering.machine().pool,
        PackedFilter{std::move(kernel->epilogue),
                     make_matrix_conv(lowering.machine().isa, *kernel->packer, *filter), kernel->packed,
                     kernel->next});
    choose_storage(unit, lowering);
  } else {
    unit.kernel = std::move(kernel);
  }
  return unit;
}

}  // namespace

std::span<const Rule> float_matmul_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::MatMul>, supports_matmul, lower_matmul}};
  return rules;
}

}  // namespace inlay::detail::cpu
