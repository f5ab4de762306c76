#pragma once

#if __cplusplus < 202002L
#error "Inlay needs C++20: compile with -std=c++20"
#endif

// Long bodies live in "-inl.hpp" files: compiled once into the library, or inline in the header-only form.
#ifdef INLAY_HEADER_ONLY
#define INLAY_INLINE inline
#else
#define INLAY_INLINE
#endif
