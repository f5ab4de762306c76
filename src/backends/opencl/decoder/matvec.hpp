#pragma once

#include <optional>
#include <vector>

#include "src/backends/opencl/decoder/matrix.hpp"

namespace inlay::detail::opencl {

/// The program and the grid of a kernel that is built on matvec_core.cl.
class MatvecCore {
 public:
  /// `source` has types.cl, and what else `file` needs. `gains` is the type of a norm's scales, if there is a
  /// norm.
  static Result<MatvecCore> build(Context& context, Source source, const char* file,
                                  std::initializer_list<const char*> kernels, const MatrixFormat& format,
                                  DataType x, std::optional<DataType> gains);

  /// How many work-items share each of `pairs` pairs of rows, as a power of two.
  int team_size_log2(const DeviceProfile& device, const MatrixFormat& format, std::int64_t pairs) const;

  Source source;
  Program program;
  std::int64_t group_size = 1;
};

/// The products of a few vectors with one to three matrices of one format.
struct Matvec {
  struct Part {
    const DeviceMatrix* matrix = nullptr;
    Operand bias, y;
  };

  std::vector<Part> parts;
  std::int64_t vectors = 1;
  Operand x, residual;
  /// With these, x first passes an RMS norm.
  std::optional<Operand> gains;
  float epsilon = 0;
  Activation activation;
  /// The first part's result is activated and multiplied by the second's, which has no y.
  bool gated = false;
  bool may_round = false;  ///< The vector to half, after its norm.
};

/// What the kernels for such products share: the start of the program, and the bundle of arguments.
/// `precision` is what the activation must be good for.
Source matvec_source(const Matvec& matvec, DataType precision = DataType::f32);
std::vector<Slot> matvec_slots(const Matvec& matvec);

Status add_matvec(const std::shared_ptr<Context>& context, LaunchStep& step, const Matvec& matvec);
/// For a step of many rows: lets later steps of few be batched.
void offer_matvec(LaunchStep& step, const Matvec& matvec);

}  // namespace inlay::detail::opencl
