#pragma once

// MSVC tells its language level only through a macro of its own.
#if __cplusplus < 202002L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)
#error "Inlay needs C++20: compile with -std=c++20"
#endif

// Long bodies live in "-inl.hpp" files: compiled once into the library, or inline in the header-only form.
#ifdef INLAY_HEADER_ONLY
#define INLAY_INLINE inline
#else
#define INLAY_INLINE
#endif

// For a function whose static objects each shared library must have for itself. The loader would otherwise
// let all share one, which is destroyed when the first of them is closed.
#if defined(__GNUC__) && defined(__ELF__)
#define INLAY_PER_LIBRARY [[gnu::visibility("hidden")]]
#else
#define INLAY_PER_LIBRARY
#endif

// For a function that seldom runs, and so should be small.
#if defined(__GNUC__)
#define INLAY_COLD [[gnu::cold]]
#else
#define INLAY_COLD
#endif
