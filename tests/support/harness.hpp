#pragma once

#include <string>
#include <vector>

#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/inlay.hpp>

namespace inlay::test {

/// Uniform in [low, high], from a fixed seed. Integers and booleans are rounded from that range.
AnyTensor random_tensor(DataType type, const Shape& shape, unsigned seed, double low = -1, double high = 1);
AnyTensor tensor_of(DataType type, const Shape& shape, const std::vector<double>& elements);
std::vector<double> elements_of(const AnyView& tensor);
std::shared_ptr<const Quantization> quantized(float scale, std::int32_t zero_point);

/// |got - want| / |want| in the 2-norm. NaN and infinities must match exactly, or the error is infinite.
double relative_error(const AnyView& got, const AnyView& want);

struct Expectation {
  /// JSON options laid over the harness's own, which name one back end and forbid fallback.
  std::string options;
  /// For float outputs. Quantised outputs may be `steps` apart; other integers must be equal.
  double tolerance = 1e-5;
  int steps = 1;
  /// If not 0, the number of steps that the model must have: how a test asserts a fusion.
  std::size_t step_count = 0;
  /// If not empty, some step's algorithm must contain this.
  std::string algorithm;
};

/// A graph with its inputs, to be run on back ends and compared with `reference` without rewrites.
class Case : public GraphBuilder {
 public:
  /// An input that is fed random numbers.
  ValueId random_input(const Shape& shape, DataType type = DataType::f32, double low = -1, double high = 1);
  /// An input that is fed `tensor`. With `hide_sizes` the graph knows only its rank.
  ValueId fed_input(const AnyTensor& tensor, std::shared_ptr<const Quantization> quantization = nullptr,
                    bool hide_sizes = false);
  /// The same, of which the graph knows every size but the first.
  ValueId fed_batch(const AnyTensor& tensor);
  ValueId random_constant(const Shape& shape, double low = -1, double high = 1);
  /// Adds an output.
  void expose(ValueId value);

  /// Runs twice on `backend`, with inputs that end at an unmapped page and guard bytes around the outputs.
  /// Asserts the answers, and that every node ran on that back end.
  void check(const std::string& backend, const Expectation& expectation = {}) const;
  /// The same on every back end that was built.
  void check_everywhere(const Expectation& expectation = {}) const;

  /// The graph so far, and what `reference` without rewrites makes of it.
  Graph built() const;
  Result<std::vector<AnyTensor>> oracle() const;
  const std::vector<AnyTensor>& fed() const { return fed_; }

 private:
  std::vector<AnyTensor> fed_;
  unsigned next_seed_ = 1;
};

/// One runtime for the whole test program, so that OpenCL programs are built once. It accepts any device.
Runtime& shared_runtime();

}  // namespace inlay::test
