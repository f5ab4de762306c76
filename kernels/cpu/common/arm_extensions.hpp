#pragma once

// Starts assembly that uses Arm's dot products, bfloat16 or matrix instructions. Under GCC the line also
// holds for the code after it, so it must not take away a later architecture that the compiler was given.
#ifdef __clang__
#define INLAY_ALLOW_ARM_EXTENSIONS ".arch armv8.6-a\n\t"
#elif defined(__ARM_FEATURE_DOTPROD)
#define INLAY_ALLOW_ARM_EXTENSIONS ".arch_extension i8mm\n\t.arch_extension bf16\n\t"
#else
#define INLAY_ALLOW_ARM_EXTENSIONS ".arch armv8.2-a+crypto+dotprod+i8mm+bf16\n\t"
#endif
