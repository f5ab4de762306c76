#include "kernels/cpu/conv/bf16_pool.hpp"

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/conv/bf16_rows.hpp"

namespace inlay::detail::cpu {
namespace {

class PooledPlan final : public ConvPlan {
 public:
  INLAY_COLD PooledPlan(Isa isa, const ConvMethod& method, const ConvSizes& sizes, Pooling pooling,
                        ThreadPool& pool)
      : conv_(sizes.output_pixels() > 0 ? method.plan(sizes, pool) : nullptr),
        pooling_(std::move(pooling)),
        pool_(pool),
        max_pool_(bf16_row_kernels(isa)->max_pool),
        image_(sizes.axes[height_axis].output * sizes.axes[width_axis].output * pooling_.channels),
        rows_(sizes.batch * pooling_.height.spans.size()),
        results_floats_(sizes.batch * image_ / 2) {}

  size_t scratch_floats() const override { return conv_ ? results_floats_ + conv_->scratch_floats() : 0; }

  void run(const ConvBuffers& buffers) const override {
    ConvBuffers first = buffers;
    first.out = {buffers.scratch};
    first.scratch += results_floats_;
    if (conv_) conv_->run(first);
    const std::vector<PoolSpan>& heights = pooling_.height.spans;
    const size_t row_length = pooling_.width.spans.size() * pooling_.channels;
    pool_.for_ranges(
        rows_, pool_.threads_for(results_floats_ / 2), [&](size_t begin, size_t end, size_t /*worker*/) {
          // The last rows are the likeliest to be still in cache.
          for (size_t row = end; row-- > begin;) {
            max_pool_(pooling_,
                      reinterpret_cast<const std::uint16_t*>(buffers.scratch) + row / heights.size() * image_,
                      heights[row % heights.size()],
                      reinterpret_cast<std::uint16_t*>(buffers.out.values) + row * row_length);
          }
        });
  }

 private:
  std::unique_ptr<ConvPlan> conv_;  // null if the pool reads only padding
  Pooling pooling_;
  ThreadPool& pool_;
  decltype(Bf16RowKernels::max_pool) max_pool_;
  size_t image_;
  size_t rows_;
  size_t results_floats_;
};

}  // namespace

INLAY_COLD std::unique_ptr<ConvPlan> plan_with_max_pool(Isa isa, const ConvMethod& method,
                                                        const ConvSizes& sizes, Pooling pooling,
                                                        ThreadPool& pool) {
  return std::make_unique<PooledPlan>(isa, method, sizes, std::move(pooling), pool);
}

}  // namespace inlay::detail::cpu
