#include <algorithm>

#include <inlay/ops/algebra.hpp>

#include "kernels/cpu/copy/copy_matrix.hpp"
#include "kernels/cpu/dft/fft.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// The signals along one axis of a tensor whose last axis holds one or two parts of a number.
struct Signals {
  size_t outer;
  size_t size;
  size_t inner;
  size_t parts;

  Signals(const Shape& shape, int axis)
      : outer(count_of(shape, 0, axis)),
        size(static_cast<size_t>(shape[axis])),
        inner(count_of(shape, axis + 1, shape.rank() - 1)),
        parts(static_cast<size_t>(shape.back())) {}

  // Neighbouring signals are evenly spaced within each of some runs.
  size_t runs() const { return inner == 1 ? 1 : outer; }
  size_t run_length() const { return inner == 1 ? outer : inner; }
  ptrdiff_t signal_stride() const { return to_signed(inner == 1 ? size * parts : parts); }
  ptrdiff_t sample_stride() const { return to_signed(inner * parts); }
  ptrdiff_t start(size_t run, size_t signal) const {
    return to_signed(run * size) * sample_stride() + to_signed(signal) * signal_stride();
  }
};

// An inverse transform is the forward one with the real and imaginary parts swapped, before and after.
class FftStep final : public Step {
 public:
  FftStep(const NodePlanning& planning, int axis)
      : op_(planning.op<op::Fourier>()),
        from_(planning.input(0).shape, axis),
        to_(planning.output().shape, axis),
        length_(!op_.one_sided || op_.inverse ? to_.size
                : planning.has(2)             ? static_cast<size_t>(planning.value(2).integers()[0])
                                              : from_.size),
        given_(std::min(from_.size, op_.inverse && op_.one_sided ? length_ / 2 + 1 : length_)),
        fft_(length_, planning.machine.isa),
        pool_(planning.machine.pool),
        batches_(ceil_div(from_.run_length(), fft_.signals())),
        threads_(pool_.threads_for(from_.runs() * batches_ * length_ * 32)),
        gather_(sizeof(float), given_, fft_.signals(), {from_.sample_stride(), from_.signal_stride()},
                {to_signed(2 * fft_.signals()), 1}),
        scatter_(sizeof(float), fft_.signals(), to_.size, {1, to_signed(2 * fft_.signals())},
                 {to_.signal_stride(), to_.sample_stride()}) {
    algorithm = "fast Fourier transform";
    scratch_bytes = threads_ * 2 * fft_.floats() * sizeof(float);
  }

  Status run(const StepBuffers& buffers) override {
    pool_.for_each(from_.runs() * batches_, threads_, [&](size_t index, size_t worker) {
      const size_t first = index % batches_ * fft_.signals();
      transform(buffers.inputs[0].host<float>() + from_.start(index / batches_, first),
                std::min(fft_.signals(), from_.run_length() - first),
                buffers.scratch.host<float>() + worker * 2 * fft_.floats(),
                buffers.outputs[0].host<float>() + to_.start(index / batches_, first));
    });
    return {};
  }

 private:
  size_t place_of(size_t part) const { return (op_.inverse ? 1 - part : part) * fft_.signals(); }

  void transform(const float* in, size_t signals, float* samples, float* out) const {
    const size_t row = 2 * fft_.signals();
    std::fill_n(samples, fft_.floats(), 0.0F);
    for (size_t part = 0; part < from_.parts; ++part)
      gather_(reinterpret_cast<const std::byte*>(in + part),
              reinterpret_cast<std::byte*>(samples + place_of(part)), given_, signals);
    // The missing half of a one-sided spectrum mirrors the other, conjugated.
    for (size_t k = 1; op_.inverse && op_.one_sided && 2 * k < length_; ++k) {
      for (size_t i = 0; i < row; ++i)
        samples[(length_ - k) * row + i] = i < fft_.signals() ? -samples[k * row + i] : samples[k * row + i];
    }
    float* result = fft_(samples, samples + fft_.floats());
    // The middle of a real signal's spectrum is exactly real; rounding noise would flip the sign of its
    // phase.
    if (from_.parts == 1 && length_ % 2 == 0)
      std::fill_n(result + length_ / 2 * row + place_of(1), fft_.signals(), 0.0F);
    const float gain = 1 / static_cast<float>(length_);
    for (size_t i = 0; op_.inverse && i < fft_.floats(); ++i) result[i] *= gain;
    for (size_t part = 0; part < to_.parts; ++part)
      scatter_(reinterpret_cast<const std::byte*>(result + place_of(part)),
               reinterpret_cast<std::byte*>(out + part), signals, to_.size);
  }

  op::Fourier op_;
  Signals from_;
  Signals to_;
  size_t length_;
  size_t given_;
  Fft fft_;
  ThreadPool& pool_;
  size_t batches_;
  size_t threads_;
  MatrixCopy gather_;
  MatrixCopy scatter_;
};

Planned plan_dft(const NodePlanning& planning) {
  return std::make_unique<FftStep>(
      planning, axis_from_front(planning.value(1).integers()[0], planning.input(0).shape.rank()));
}

}  // namespace

std::span<const Rule> dft_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Fourier>, supports_f32, lower_with<plan_dft>}};
  return rules;
}

}  // namespace inlay::detail::cpu
