#include <inlay/ops/selection.hpp>

#include <limits>

#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();
constexpr DataType types[] = {DataType::boolean, DataType::i8,  DataType::u16, DataType::f16,
                              DataType::i32,     DataType::f32, DataType::f64, DataType::u64};

/// Whole numbers below `kinds`, of which only about one in `sparsity` is not zero.
AnyTensor whole_numbers(DataType type, const Shape& shape, double kinds, double sparsity = 1) {
  std::vector<double> numbers = elements_of(random_tensor(DataType::f32, shape, 3, 0, kinds * sparsity));
  for (double& number : numbers) number = number < kinds ? std::floor(number) : 0;
  return tensor_of(type, shape, numbers);
}

TEST_CASE("NonZero runs on the CPU") {
  for (const DataType type : types) {
    Case c;
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{7}, Shape{3, 1, 67}, Shape{41, 5, 1}}) {
      for (const double sparsity : {1, 40})
        c.expose(c.add(op::NonZero{}, {c.fed_input(whole_numbers(type, shape, 2, sparsity))}));
    }
    c.check("cpu");
  }
  Case c;
  c.expose(c.add(op::NonZero{}, {c.fed_input(tensor_of(DataType::f32, {9},
                                                       {-0.0, nan, 1e-44, 0, -inf, -0.0, 0, -1, -0.0}))}));
  c.check("cpu");
}

TEST_CASE("Unique runs on the CPU") {
  for (const bool sorted : {false, true}) {
    for (const DataType type : types) {
      Case c;
      const auto add = [&](const Shape& shape, std::int64_t axis, double kinds, int outputs) {
        const ValueId x = c.fed_input(whole_numbers(type, shape, type == DataType::boolean ? 2 : kinds));
        for (const ValueId output : c.add_many(op::Unique{axis, sorted}, {x}, outputs)) c.expose(output);
      };
      const int all = type == DataType::f16 ? 1 : 4;
      add({700}, 0, 100, all);
      add({2, 50, 2}, -2, 2, all);
      add({3, 40}, 1, 3, 1);
      add({0, 3}, 0, 2, all);
      add({0, 3}, 1, 2, all);
      c.check("cpu", {.tolerance = 0, .steps = 0});
    }
    Case c;
    const ValueId x = c.fed_input(tensor_of(DataType::f32, {9}, {nan, -0.0, inf, 0, -nan, -2, -inf, -1, -2}));
    for (const ValueId output : c.add_many(op::Unique{0, sorted}, {x}, 4)) c.expose(output);
    c.check("cpu", {.tolerance = 0, .steps = 0});
  }
}

TEST_CASE("NonMaxSuppression runs on the CPU") {
  for (const bool centered : {false, true}) {
    Case c;
    const ValueId boxes = c.random_input({2, 301, 4}, DataType::f32, 0, 9);
    std::vector<double> special(2 * 301, -0.0);
    for (std::size_t i = 0; i < special.size(); i += 3) special[i] = std::array{nan, inf, -inf, 0.0}[i % 4];
    for (const ValueId scores :
         {c.random_input({2, 3, 301}), c.fed_input(whole_numbers(DataType::f32, {2, 2, 301}, 4)),
          c.fed_input(tensor_of(DataType::f32, {2, 1, 301}, special))}) {
      const op::NonMaxSuppression op{centered};
      c.expose(c.add(op, {boxes, scores}));
      for (const double most : {-1.0, 3.0, 20.0, 1e12}) {
        for (const double overlap : {-0.5, 0.0, 0.1, 0.7}) {
          const ValueId limit = c.scalar(DataType::i64, most);
          c.expose(c.add(op, {boxes, scores, limit, c.scalar(DataType::f32, overlap)}));
          c.expose(c.add(
              op, {boxes, scores, limit, c.scalar(DataType::f64, overlap), c.scalar(DataType::f32, 0.95)}));
        }
      }
    }
    c.check("cpu", {.steps = 0});
  }
}

}  // namespace
}  // namespace inlay::test
