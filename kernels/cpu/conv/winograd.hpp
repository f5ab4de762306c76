#pragma once

#include "kernels/cpu/conv/conv.hpp"

namespace inlay::detail::cpu {

// The Winograd form that is expected to beat `rival_cycles` on images like `typical`, or null. The method
// is for images without depth, and is right for any size of those.
std::unique_ptr<ConvMethod> make_winograd_if_faster(Isa isa, const FilterShape& shape,
                                                    const ConvSizes& typical, size_t rival_cycles);

}  // namespace inlay::detail::cpu
