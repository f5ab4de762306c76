// The product kernel for large problems on compute capability 9.0. Each compute unit has one work-group, which takes
// one tile after another. Its last four warps only fetch, and run ahead into the next tile. The others, in
// teams of four, multiply and store.
//
// It follows gemm_core_wgmma.cl, with GATHER_COPIES. The host defines GATHERERS as 128.

#define TEAMS (GROUP_SIZE / 128)
// All start with as many registers, and the gatherers then give some of theirs to the teams.
#define TEAM_REGISTERS (TEAMS == 2 ? 216 : ITEM_COLUMNS <= 32 ? 136 : ITEM_COLUMNS <= 40 ? 144 : 152)
#define GATHERER_REGISTERS (TEAMS == 2 ? 72 : 512 - 3 * TEAM_REGISTERS)

// A stage has two barriers: for when it is full, and for when it has been read.
#define FULL(slot) (LOCAL_ADDRESS(barriers) + (slot) * 8)
#define EMPTY(slot) (LOCAL_ADDRESS(barriers) + (STAGES + (slot)) * 8)

typedef struct {
  uint slot, phase;
} Turn;

INLINE void advance(Turn* turn) {
  const bool wraps = turn->slot == STAGES - 1;
  turn->slot = wraps ? 0 : turn->slot + 1;
  turn->phase ^= wraps;
}

INLINE void await_phase(uint barrier, uint phase) {
  asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
               "@!over bra again; }" ::"r"(barrier), "r"(phase)
               : "memory");
}

INLINE void arrive_if(bool arrives, uint barrier) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(barrier),
               "r"((int)arrives)
               : "memory");
}

INLINE void copy_bulk(__local uint4* to, __global const void* from, int bytes, uint barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   LOCAL_ADDRESS(to)),
               "l"(from), "r"(bytes), "r"(barrier)
               : "memory");
}

// A round of packed `b` lies in one piece.
INLINE void fetch_b_in_bulk(const Gatherer* g, const Problem* p, int round, __local uint4* stage, uint barrier) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "n"(B_CHUNKS * 16) : "memory");
  const int offset = round * TILE_DEPTH * p->packed_columns + (GATED ? b_tile_offset(g->column) : 0);
  enum { chunks = GATED ? B_CHUNKS / 2 : B_CHUNKS };
  copy_bulk(stage + A_CHUNKS, g->b + offset, chunks * 16, barrier);
  if (GATED) copy_bulk(stage + A_CHUNKS + chunks, g->second_b + offset, chunks * 16, barrier);
}

INLINE void send_for_residual(const Problem* p, Tile tile, uint gatherer, __global const RESIDUAL_T* residual) {
  enum { line = 128 / sizeof(RESIDUAL_T), lines = (TILE_COLUMNS + line - 1) / line };
  for (uint index = gatherer; index < TILE_ROWS * lines; index += GATHERERS) {
    const int offset = output_offset(p, tile, index / lines), column = tile.column + index % lines * line;
    if (offset >= 0 && column < p->columns) PREFETCH(residual + (offset + column));
  }
}

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE + GATHERERS, 1, 1))) void product(GEMM_ARGUMENTS) {
  __local uint4 stages[STAGES * STAGE_CHUNKS] __attribute__((aligned(1024)));
  __local ulong barriers[2 * STAGES];
#if INTEGERS
  // The gatherers may be a tile ahead for each stage.
  __local uint4 all_terms[(STAGES + 1) * TERM_CHUNKS];
  uint tile_number = 0;
#define NEXT_TERMS() __local uint4* terms = all_terms + tile_number++ % (STAGES + 1) * TERM_CHUNKS
#else
#define NEXT_TERMS()
#endif
  const uint item = get_local_id(0);
  if (item < STAGES) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(FULL(item)), "n"(GATHERERS + 1) : "memory");
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(EMPTY(item)), "n"(TEAMS * 4) : "memory");
  }
  PUBLISH_STAGE();
  barrier(CLK_LOCAL_MEM_FENCE);
  const int rounds = problem.rounds_per_split;

  if (same_in_warp(item / 128) == TEAMS) {
    asm volatile(SM_90A "setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(GATHERER_REGISTERS));
    Turn turn = {0, 1};
    for (int index = get_group_id(0); index < problem.tiles; index += get_num_groups(0)) {
      OPEN_TILE(index);
      NEXT_TERMS();
      Gatherer gatherer;
      start_gathering(&gatherer, p, tile, item - GROUP_SIZE, a, b, second_b);
      if (p->has_constant_b) send_for_b(&gatherer, p, tile, index == get_group_id(0) ? STAGES : 0, rounds);
      if (p->has_residual) send_for_residual(p, tile, item - GROUP_SIZE, residual);
#pragma unroll 1
      for (int round = 0; round < rounds; ++round, advance(&turn)) {
        __local uint4* stage = stages + turn.slot * STAGE_CHUNKS;
        await_phase(EMPTY(turn.slot), turn.phase);
        if (item == GROUP_SIZE) fetch_b_in_bulk(&gatherer, p, round, stage, FULL(turn.slot));
#if INTEGERS
        for (int chunk = gatherer.item; round == 0 && chunk < TERM_CHUNKS; chunk += GATHERERS)
          start_copy(terms + chunk, terms_of(p, tile, bias) + chunk, true);
#endif
        fetch_a(&gatherer, p, round, stage);
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(FULL(turn.slot)) : "memory");
      }
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
    return;
  }

  asm volatile(SM_90A "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(TEAM_REGISTERS));
  Turn turn = {0, 0};
  for (int index = get_group_id(0); index < problem.tiles; index += get_num_groups(0)) {
    OPEN_TILE(index);
    NEXT_TERMS();
    Sums sums;
    START_SUMS(true);
    pin(sums);
    int round = 0;
    uint last_slot = 0;
#pragma unroll 1
    do {
      await_phase(FULL(turn.slot), turn.phase);
      multiply(stages + turn.slot * STAGE_CHUNKS, item, sums);
      AWAIT_MULTIPLIES(1);
      arrive_if(round > 0 && item % 32 == 0, EMPTY(last_slot));
      last_slot = turn.slot;
      advance(&turn);
    } while (++round < rounds);
    AWAIT_MULTIPLIES(0);
    pin(sums);
    arrive_if(item % 32 == 0, EMPTY(last_slot));
    STORE_SUMS();
  }
}
