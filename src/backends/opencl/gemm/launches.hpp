#pragma once

#include "src/backends/opencl/exec/step.hpp"
#include "src/backends/opencl/gemm/tiles.hpp"

namespace inlay::detail::opencl {

/// The kernel's argument, with the epilogue filled in.
Problem with_epilogue(const Product& product);

/// The program of a file whose kernels read the product's input or apply its epilogue.
Source pass_source(const Product& product, std::string_view file);
Result<Program> pass_program(LaunchStep& step, const Product& product, std::string_view file);

/// The program that runs `product` in tiles of this shape. It depends on no size.
Source product_source(const Product& product, const Tile& tile);

/// Builds that program, and checks that the device can run it. A portable one is also tried on a sample.
Status build_product(const std::shared_ptr<Context>& context, const Product& product, const Tile& tile);

/// Whether the product is a plain fp32 one, which CLBlast can do.
bool suits_clblast(const Product& product);

/// Adds the launches that compute `product`.
Status add_product(LaunchStep& step, const Product& product, const Choice& choice);

/// Adds a launch that writes `a` out as aligned rows, and gives the product that reads those.
Result<Product> add_unfolding(LaunchStep& step, const Product& product);

}  // namespace inlay::detail::opencl
