#pragma once

#include <cstdint>
#include <string_view>

namespace inlay::detail::cpu {

// The instruction sets that kernels are compiled for, in rising order. The baseline is SSE2 on x86 and
// NEON on Arm. AMX adds a matrix unit to the kernels of AVX-512.
enum class Isa : std::uint8_t { baseline, avx2, avx512, amx };

// The best one that this processor runs.
Isa best_isa();

std::string_view to_string(Isa isa);

}  // namespace inlay::detail::cpu
