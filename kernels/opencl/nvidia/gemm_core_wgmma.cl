// The tensor core of compute capability 9.0: four warps multiply in the background with wgmma,
// straight from local memory.
//
// The OpenCL compiler targets sm_90, which lacks these instructions. SM_90A makes them PTX comments; the
// host then removes the marks, names sm_90a as the target and loads the result.
// The host also defines UNFINISHED_ROUNDS: whether a round may start before the last has finished.

#define IN_BACKGROUND 1

#define SUMS_4(i, j) "+f"(sums[i][j]), "+f"(sums[i][j + 1]), "+f"(sums[i + 1][j]), "+f"(sums[i + 1][j + 1])
#define SUMS_16(i, j) SUMS_4(i, j), SUMS_4(i, j + 2), SUMS_4(i, j + 4), SUMS_4(i, j + 6)
#define SUMS_32(i, j) SUMS_16(i, j), SUMS_16(i, j + 8)
#define FROM_0                                                           \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15" \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FROM_32                                                                      \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FROM_64                                                                      \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define FROM_96                                                                                  \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#if WARP_COLUMNS == 64
#define OPERANDS "m64n64k16.f32.f16.f16 {" FROM_0 "}, %32, %33"
#define SUMS(i) SUMS_32(i, 0)
#elif WARP_COLUMNS == 128
#define OPERANDS "m64n128k16.f32.f16.f16 {" FROM_0 FROM_32 "}, %64, %65"
#define SUMS(i) SUMS_32(i, 0), SUMS_32(i, 16)
#elif WARP_COLUMNS == 192
#define OPERANDS "m64n192k16.f32.f16.f16 {" FROM_0 FROM_32 FROM_64 "}, %96, %97"
#define SUMS(i) SUMS_32(i, 0), SUMS_32(i, 16), SUMS_32(i, 32)
#elif WARP_COLUMNS == 256
#define OPERANDS "m64n256k16.f32.f16.f16 {" FROM_0 FROM_32 FROM_64 FROM_96 "}, %128, %129"
#define SUMS(i) SUMS_32(i, 0), SUMS_32(i, 16), SUMS_32(i, 32), SUMS_32(i, 48)
#endif

// A matrix in local memory: its address, 1024 bytes for each eight rows, and the 128-byte swizzle.
INLINE ulong describe(uint chunk) { return upsample(1u << 30 | 1024 / 16, chunk); }

// Tells the compiler that the whole warp holds this value, so that it can stay in a uniform register.
INLINE uint same_in_warp(uint value) {
  asm("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
  return value;
}

INLINE void multiply(__local const uint4* stage, uint item, Sums sums) {
  const uint leader = GROUP_SIZE == 128 ? 0 : same_in_warp(item / 128) * 128;
  const uint a = LOCAL_ADDRESS(stage) / 16 + warp_row(leader) * ROW_CHUNKS;
  const uint b = LOCAL_ADDRESS(stage) / 16 + A_CHUNKS + warp_column(leader) * ROW_CHUNKS;
  asm volatile(SM_90A "wgmma.fence.sync.aligned;" ::: "memory");
  UNROLL for (int chunk = 0; chunk < ROW_CHUNKS; chunk += 2) {
    UNROLL for (int i = 0; i < ITEM_ROWS; i += 2) {
      asm volatile(SM_90A "wgmma.mma_async.sync.aligned." OPERANDS ", 1, 1, 1, 0, 0;"
                   : SUMS(i)
                   : "l"(describe(a + i / 2 * ROW_BLOCK_STEP * ROW_CHUNKS + chunk)),
                     "l"(describe(b + chunk)));
    }
  }
  asm volatile(SM_90A "wgmma.commit_group.sync.aligned;" ::: "memory");
}

#define AWAIT_MULTIPLIES(left) asm volatile(SM_90A "wgmma.wait_group.sync.aligned %0;" ::"n"(left) : "memory")

// Makes this work-item's writes to local memory visible to the tensor core.
#define PUBLISH_STAGE() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")

// Keeps the compiler from moving a use of the sums across this point.
INLINE void pin(Sums sums) {
  UNROLL for (int i = 0; i < ITEM_ROWS; i += 2) asm volatile("" : SUMS(i)::"memory");
}
