// GroupNormalize in two passes over slabs of pixels: their statistics, and then the results.

#include <algorithm>
#include <cmath>

#include <inlay/ops/reduce.hpp>

#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

/// The slabs do not depend on the number of threads, so neither do the results.
struct Slabs {
  size_t images, pixels, channels;
  size_t slab_pixels = std::max<size_t>(64, 8192 / channels);
  size_t per_image = ceil_div(pixels, slab_pixels);

  size_t count() const { return images * per_image; }
  size_t start(size_t slab) const {
    return (slab / per_image * pixels + slab % per_image * slab_pixels) * channels;
  }
  Lines lines(size_t slab) const {
    return {channels, std::min(slab_pixels, pixels - slab % per_image * slab_pixels), channels};
  }
};

/// `moments` has each slab's means and then its sums of squared distances from them, both by channel. Gives
/// the mean and the variance of the `members` channels from `first` on.
std::pair<double, double> join_moments(const Slabs& slabs, const float* moments, size_t first,
                                       size_t members) {
  const auto average = [&](const auto& term) {
    double total = 0;
    for (size_t slab = 0; slab < slabs.per_image; ++slab) {
      const auto weight = static_cast<double>(slabs.lines(slab).size);
      const float* const means = moments + 2 * slab * slabs.channels + first;
      for (size_t i = 0; i < members; ++i) total += term(weight, means[i], means[slabs.channels + i]);
    }
    return total / static_cast<double>(slabs.pixels * members);
  };
  const double mean = average([](double weight, double own, double) { return weight * own; });
  return {mean, average([&](double weight, double own, double squares) {
            return squares + weight * (own - mean) * (own - mean);
          })};
}

Planned plan(const NodePlanning& planning) {
  const auto& op = planning.op<op::GroupNormalize>();
  const Shape& shape = planning.input(0).shape;
  const Slabs slabs{count_of(shape, 0, 1), count_of(shape, 1, shape.rank() - 1),
                    static_cast<size_t>(shape.back())};
  const size_t channels = slabs.channels;
  const size_t members = channels / static_cast<size_t>(op.groups);
  ThreadPool& pool = planning.machine.pool;
  const size_t threads = pool.threads_for(static_cast<size_t>(shape.count()) / 2);
  const ReduceKernels& reduce = reduce_kernels(planning.machine.isa);
  const auto rescale = rescale_kernels(planning.machine.isa).normalize_channels;
  const bool scaled = planning.has(1);
  const bool biased = planning.has(2);
  const size_t scratch = (2 * slabs.count() + 3 * slabs.images) * channels * sizeof(float);
  return in_place(make_step("group normalisation", scratch, [=, &pool, &reduce](const StepBuffers& buffers) {
    const float* const x = buffers.inputs[0].host<float>();
    auto* const moments = buffers.scratch.host<float>();
    float* const terms = moments + 2 * slabs.count() * channels;
    pool.for_each(slabs.count(), threads, [&](size_t slab, size_t /*worker*/) {
      const Lines lines = slabs.lines(slab);
      float* const means = moments + 2 * slab * channels;
      reduce.reduce(Reduction::sum, x + slabs.start(slab), lines, static_cast<float>(lines.size), means);
      reduce.sum_squares(x + slabs.start(slab), lines, means, 1, means + channels);
    });
    pool.for_each(slabs.images * channels / members, threads, [&](size_t group, size_t /*worker*/) {
      const size_t image = group * members / channels;
      const size_t first = group * members % channels;
      const auto [mean, variance] =
          join_moments(slabs, moments + 2 * image * slabs.per_image * channels, first, members);
      const double factor = 1 / std::sqrt(variance + op.epsilon);
      float* const own = terms + 3 * image * channels;
      for (size_t i = first; i < first + members; ++i) {
        own[i] = static_cast<float>(mean);
        own[channels + i] = static_cast<float>(factor * (scaled ? buffers.inputs[1].host<float>()[i] : 1));
        own[2 * channels + i] = biased ? buffers.inputs[2].host<float>()[i] : 0;
      }
    });
    pool.for_each(slabs.count(), threads, [&](size_t slab, size_t /*worker*/) {
      const float* const own = terms + slab / slabs.per_image * 3 * channels;
      rescale(x + slabs.start(slab), slabs.lines(slab),
              {own, own + channels, own + 2 * channels, op.activation},
              buffers.outputs[0].host<float>() + slabs.start(slab));
    });
  }));
}

}  // namespace

std::span<const Rule> group_norm_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::GroupNormalize>, supports_f32, lower_with<plan>}};
  return rules;
}

}  // namespace inlay::detail::cpu
