// The paired kernel is called directly, so that it is tested on every processor that has AVX2.

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include <inlay/ops/products.hpp>

#include "kernels/cpu/gemm/gemm.hpp"
#include "src/backends/cpu/float/gemm.hpp"
#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

namespace cpu = detail::cpu;
using Limits = std::numeric_limits<float>;

struct Product {
  std::size_t rows;
  std::size_t depth;
  std::size_t columns;
  std::vector<float> a = normal(rows * depth, 1);
  std::vector<float> b = normal(depth * columns, 2);

  static std::vector<float> normal(std::size_t count, unsigned seed) {
    std::mt19937 random(seed);
    std::normal_distribution<float> draw;
    std::vector<float> numbers(count);
    for (float& number : numbers) number = draw(random);
    return numbers;
  }

  float& input(std::size_t row, std::size_t k) { return a[row * depth + k]; }
  float& weight(std::size_t k, std::size_t column) { return b[k * columns + column]; }

  // `out` starts as the residual. A is read in two runs where they are whole vectors.
  std::vector<float> multiply(std::vector<float> out, const cpu::Epilogue& epilogue = {},
                              std::size_t threads = 1) const {
    const cpu::GemmKernel& kernel = *cpu::paired_gemm_kernel(cpu::Isa::avx2);
    cpu::ThreadPool pool(threads);
    std::vector<float> packed(kernel.packed_floats(depth, columns));
    cpu::pack_in_parallel(kernel, {b.data(), depth, columns, cpu::to_signed(columns), 1}, packed.data(),
                          pool);
    const std::ptrdiff_t offsets[] = {0, cpu::to_signed(depth / 2)};
    const cpu::Runs runs = depth % 16 == 0 ? cpu::Runs{depth / 2, 2, offsets} : cpu::Runs{depth};
    cpu::GemmPlan(kernel, cpu::RowMap(rows, depth, columns), depth, columns, threads)
        .run({a.data(), runs, packed.data(), columns, {out.data(), out.data()}, epilogue}, pool);
    return out;
  }
  std::vector<float> multiply() const { return multiply(std::vector<float>(rows * columns)); }

  // Each result must be as near as plain sums come: within a small part of the sum of its terms' sizes.
  void check(double tolerance = 1e-6) const {
    const std::vector<float> got = multiply();
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < got.size() && wrong == 0; ++i) {
      double sum = 0;
      double size = 0;
      for (std::size_t k = 0; k < depth; ++k) {
        const double term = static_cast<double>(a[i / columns * depth + k]) * b[k * columns + i % columns];
        sum += term;
        size += std::abs(term);
      }
      if (std::isnan(sum)   ? std::isnan(got[i])
          : std::isinf(sum) ? got[i] == sum
                            : std::abs(got[i] - sum) <= tolerance * size)
        continue;
      UNSCOPED_INFO("row " << i / columns << ", column " << i % columns << ": " << got[i] << " for " << sum);
      ++wrong;
    }
    CHECK(wrong == 0);
  }
};

void need_avx2() {
  if (cpu::best_isa() < cpu::Isa::avx2) SKIP("this processor has no AVX2");
}

TEST_CASE("paired products of every shape, with an epilogue") {
  need_avx2();
  for (const std::size_t rows : {1, 2, 3, 8, 13, 50, 151}) {
    for (const std::size_t depth : {8, 136, 256, 272, 776}) {
      CAPTURE(rows, depth);
      const Product product{rows, depth, 80};
      product.check();
      const std::vector<float> bias = Product::normal(product.columns, 3);
      const std::vector<float> slopes = Product::normal(product.columns, 4);
      const std::vector<float> residual = Product::normal(rows * product.columns, 5);
      const cpu::Epilogue epilogue{bias.data(), slopes.data(), -9, 20};
      const std::vector<float> got = product.multiply(residual, epilogue);
      std::vector<float> wanted = product.multiply();
      float furthest = 0;
      for (std::size_t at = 0; at < wanted.size(); at += product.columns)
        epilogue.finish(&wanted[at], product.columns, {&wanted[at], &residual[at]});
      for (std::size_t i = 0; i < got.size(); ++i)
        furthest = std::max(furthest, std::abs(got[i] - wanted[i]));
      CHECK(furthest < 1e-4);
      CHECK(std::ranges::equal(product.multiply(residual, epilogue, 5), got));
    }
  }
}

TEST_CASE("ordinary rows are paired, and so round otherwise than a few of them do") {
  need_avx2();
  const Product many{16, 256, 64};
  Product few = many;
  few.rows = 8;
  const std::vector<float> unpaired = few.multiply();
  CHECK_FALSE(std::equal(unpaired.begin(), unpaired.end(), many.multiply().begin()));
}

TEST_CASE("paired products are exact at any scale and sign") {
  need_avx2();
  for (const std::size_t rows : {1, 48}) {
    Product product{rows, 3072, 64};
    SECTION("all of one sign, " + std::to_string(rows) + " rows") {
      for (float& input : product.a) input = 5 + std::abs(input);
      for (float& weight : product.b) weight = -1 - std::abs(weight);
      product.check();
    }
    SECTION("each row and column on a scale of its own, " + std::to_string(rows) + " rows") {
      for (std::size_t k = 0; k < product.depth; ++k) {
        for (std::size_t row = 0; row < rows; ++row)
          product.input(row, k) *= row == 30 ? 0 : std::ldexp(1.0F, 2 * static_cast<int>(row) - 48);
        for (std::size_t column = 0; column < product.columns; ++column)
          product.weight(k, column) *= column == 40 ? 0 : std::ldexp(1.0F, 2 * static_cast<int>(column) - 70);
      }
      product.check();
    }
  }
}

TEST_CASE("paired sums are about as near as plain ones") {
  need_avx2();
  Product product{48, 256, 64};
  SECTION("for ordinary numbers") {}
  SECTION("for inputs of one sign") {
    for (float& input : product.a) input = 7 + input / 8;
  }
  SECTION("for features that only the weights normalise") {
    for (std::size_t k = 0; k < 32; ++k) {
      for (std::size_t row = 0; row < product.rows; ++row) product.input(row, k) *= 128;
      for (std::size_t column = 0; column < product.columns; ++column)
        product.weight(k, column) = std::copysign(1.0F / 128, product.weight(k, column));
    }
  }
  const std::vector<float> got = product.multiply();
  double paired_squares = 0;
  double plain_squares = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    double exact = 0;
    float plain = 0;
    for (std::size_t k = 0; k < product.depth; ++k) {
      const float input = product.input(i / product.columns, k);
      const float weight = product.weight(k, i % product.columns);
      exact += static_cast<double>(input) * weight;
      plain = std::fma(input, weight, plain);
    }
    paired_squares += std::pow(got[i] - exact, 2);
    plain_squares += std::pow(plain - exact, 2);
  }
  CHECK(std::sqrt(paired_squares / plain_squares) < 3);
}

TEST_CASE("large inputs that meet tiny weights do not swamp a paired product") {
  need_avx2();
  for (const std::size_t channels : {1, 2, 3, 5, 40}) {
    for (const float large : {1e2F, 1e3F, 1e4F, 1e8F, 1e30F}) {
      // In one column or in all, the weights make up for the inputs, or ignore them.
      for (const std::size_t columns : {1, 32}) {
        for (const float weight : {1 / large, 0.0F}) {
          CAPTURE(channels, large, columns, weight);
          Product product{24, 256, 32};
          for (std::size_t k = 0; k < 3 * channels; k += 3) {
            for (std::size_t row = 0; row < product.rows; row += 2) product.input(row, k) *= large;
            for (std::size_t column = 0; column < columns; ++column) product.weight(k, column) *= weight;
          }
          product.check(1e-5);
        }
      }
    }
  }
}

TEST_CASE("a paired product keeps a bad value to the results that read it") {
  need_avx2();
  for (const float bad : {Limits::quiet_NaN(), Limits::infinity(), Limits::lowest()}) {
    for (const std::size_t rows : {2, 21}) {
      CAPTURE(bad, rows);
      Product product{rows, 512, 64};
      for (float& weight : product.b) weight /= 100;
      for (std::size_t k = 0; k < product.depth; ++k) product.weight(k, 3) = 0;
      product.input(1, 300) = bad;
      product.check(1e-5);
      product.input(1, 300) = 1;
      std::fill_n(product.a.begin(), product.depth, 0.0F);
      product.weight(4, 17) = std::isfinite(bad) ? 1e30F : bad;
      product.check(1e-5);
    }
  }
}

TEST_CASE("large products are paired where the processor has adders to spare") {
  if (!cpu::pairs_products(cpu::Isa::avx2)) SKIP("this processor has none");
  const Expectation paired{.options = R"({"cpu": {"isa": "avx2"}})", .algorithm = "paired"};
  Case matmul;
  matmul.expose(
      matmul.add(op::MatMul{}, {matmul.random_input({2, 19, 264}), matmul.random_constant({264, 144})}));
  matmul.check("cpu", paired);
  Case conv;
  const op::Conv strided{{.strides = {2, 2}, .padding = Padding::same_upper}, 1, op::FilterLayout::oihw};
  conv.expose(conv.add(strided, {conv.random_input({1, 11, 9, 40}), conv.random_constant({128, 40, 3, 3})}));
  conv.check("cpu", paired);
}

}  // namespace
}  // namespace inlay::test
