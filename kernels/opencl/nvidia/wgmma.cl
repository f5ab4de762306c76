// The tensor core of compute capability 9.0: four warps multiply in the background with wgmma, straight from
// local memory. A lane's sums lie as they do for MMA (ptx.cl).
//
// The OpenCL compiler targets sm_90, which lacks these instructions. SM_90A makes them PTX comments; the
// host then removes the marks, names sm_90a as the target and loads the result. It also removes SM_90_EXIT, which
// spares the driver most of assembling the first, useless version.

// The first so many operands of an instruction, and the sums that they stand for.
#define UP_TO_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define UP_TO_32 UP_TO_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define UP_TO_48 UP_TO_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define UP_TO_64 UP_TO_48 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define UP_TO_80 UP_TO_64 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define UP_TO_96 UP_TO_80 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define UP_TO_112 UP_TO_96 ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111"
#define UP_TO_128 UP_TO_112 ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_4(upper, lower) \
  SUM_REGISTER((upper)[0]), SUM_REGISTER((upper)[1]), SUM_REGISTER((lower)[0]), SUM_REGISTER((lower)[1])
#define SUMS_8(upper, lower) SUMS_4(upper, lower), SUMS_4((upper) + 2, (lower) + 2)
#define SUMS_16(upper, lower) SUMS_8(upper, lower), SUMS_8((upper) + 4, (lower) + 4)
#define SUMS_32(upper, lower) SUMS_16(upper, lower), SUMS_16((upper) + 8, (lower) + 8)
#define SUMS_48(upper, lower) SUMS_32(upper, lower), SUMS_16((upper) + 16, (lower) + 16)
#define SUMS_64(upper, lower) SUMS_48(upper, lower), SUMS_16((upper) + 24, (lower) + 24)
#define SUMS_80(upper, lower) SUMS_64(upper, lower), SUMS_16((upper) + 32, (lower) + 32)
#define SUMS_96(upper, lower) SUMS_80(upper, lower), SUMS_16((upper) + 40, (lower) + 40)
#define SUMS_112(upper, lower) SUMS_96(upper, lower), SUMS_16((upper) + 48, (lower) + 48)
#define SUMS_128(upper, lower) SUMS_112(upper, lower), SUMS_16((upper) + 56, (lower) + 56)

// A matrix in local memory: its address in chunks, 1024 bytes for each eight rows, and the 128-byte swizzle.
INLINE ulong describe(uint chunk) { return upsample(1u << 30 | 1024 / 16, chunk); }

#define START_MULTIPLIES() asm volatile(SM_90_EXIT SM_90A "wgmma.fence.sync.aligned;" ::: "memory")
#define END_MULTIPLIES() asm volatile(SM_90A "wgmma.commit_group.sync.aligned;" ::: "memory")
#define AWAIT_MULTIPLIES(left) asm volatile(SM_90A "wgmma.wait_group.sync.aligned %0;" ::"n"(left) : "memory")

#define PREFETCH_BULK(from, bytes) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "n"(bytes))

// Makes this work-item's stores to local memory visible to the tensor core. It also waits for all copies that are
// under way, which would empty a pipeline. Those that have been awaited need nothing more.
#define PUBLISH_STAGE() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")
