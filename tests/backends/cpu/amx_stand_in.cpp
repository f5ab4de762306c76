// The encodings and faults are those of Intel's Software Developer's Manual, volume 2.

#include "tests/backends/cpu/amx_stand_in.hpp"

#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "src/platform/processor.hpp"

using inlay::detail::platform::Processor;

// The linker's --wrap gives these names.
const Processor& real_processor() asm("__real__ZN5inlay6detail8platform9processorEv");
const Processor& posed_processor() asm("__wrap__ZN5inlay6detail8platform9processorEv");
bool real_permit_amx() asm("__real__ZN5inlay6detail8platform10permit_amxEv");
bool posed_permit_amx() asm("__wrap__ZN5inlay6detail8platform10permit_amxEv");

namespace inlay::test {
namespace {

struct Configuration {
  std::uint8_t palette;
  std::uint8_t start_row;
  std::uint8_t reserved[14];
  std::uint16_t row_bytes[16];
  std::uint8_t rows[16];
};
static_assert(sizeof(Configuration) == 64);

thread_local Configuration shapes;
thread_local std::uint8_t tiles[8][16][64];
std::atomic<std::size_t> products;
std::atomic<std::size_t> holders;

void require(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "AMX would fault: %s\n", fault);
  std::abort();
}

enum Prefix : std::uint8_t { none, x66, xf3, xf2 };

struct Instruction {
  int opcode = 0;
  Prefix prefix = none;
  int reg = 0;
  int rm = 0;
  int third = 0;
  std::uint8_t* address = nullptr;  // null unless it has an operand in memory
  std::int64_t stride = 0;
  int length = 5;
};

Instruction decode(const greg_t* registers) {
  constexpr int names[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                           REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  const auto* code = std::bit_cast<const std::uint8_t*>(registers[REG_RIP]);
  require(code[0] == 0xc4 && (code[1] & 0x1f) == 2 && (code[2] & 0x84) == 0, "this is no tile instruction");
  Instruction found{code[3], static_cast<Prefix>(code[2] & 3), code[4] >> 3 & 7, code[4] & 7,
                    ~code[2] >> 3 & 15};
  const int mode = code[4] >> 6;
  if (mode == 3) return found;
  int base = found.rm;
  if (base == 4) {
    const int scaled = code[found.length++];
    const int index = (scaled >> 3 & 7) | (~code[1] >> 3 & 8);
    if (index != 4) found.stride = registers[names[index]] << (scaled >> 6);
    base = scaled & 7;
  }
  require(mode == 1 || (mode == 0 && base != 5), "the stand-in knows no long displacements");
  greg_t address = registers[names[base | (~code[1] >> 2 & 8)]];
  if (mode == 1) address += static_cast<std::int8_t>(code[found.length++]);
  found.address = std::bit_cast<std::uint8_t*>(address);
  return found;
}

void configure(const std::uint8_t* from) {
  holders -= shapes.palette;
  shapes = {};
  if (from != nullptr) std::memcpy(&shapes, from, sizeof shapes);
  require(shapes.palette <= 1 && shapes.start_row == 0 && std::ranges::max(shapes.reserved) == 0,
          "a wrong header");
  for (int tile = 0; tile < 16; ++tile) {
    require(shapes.row_bytes[tile] <= (tile < 8 ? 64 : 0) && shapes.rows[tile] <= (tile < 8 ? 16 : 0) &&
                (shapes.rows[tile] == 0) == (shapes.row_bytes[tile] == 0),
            "a wrong shape");
  }
  std::memset(tiles, 0, sizeof tiles);
  holders += shapes.palette;
}

void require_configured(int tile) {
  require(shapes.palette == 1 && tile < 8 && shapes.rows[tile] != 0 && shapes.row_bytes[tile] % 4 == 0,
          "the tile is not configured");
}

void move_rows(const Instruction& move) {
  require_configured(move.reg);
  for (int row = 0; row < shapes.rows[move.reg]; ++row) {
    std::uint8_t* const memory = move.address + row * move.stride;
    std::uint8_t* const own = tiles[move.reg][row];
    std::memcpy(move.prefix == xf3 ? memory : own, move.prefix == xf3 ? own : memory,
                shapes.row_bytes[move.reg]);
  }
}

float flushed(float value) { return std::fpclassify(value) == FP_SUBNORMAL ? 0 : value; }

float widened(const std::uint8_t* from) {
  return flushed(std::bit_cast<float>(std::uint32_t{from[0]} << 16 | std::uint32_t{from[1]} << 24));
}

std::uint32_t add_word_products(bool bytes, std::uint32_t sum, const std::uint8_t* a, const std::uint8_t* b) {
  if (!bytes) {
    const float pair = widened(a) * widened(b) + widened(a + 2) * widened(b + 2);
    return std::bit_cast<std::uint32_t>(flushed(std::bit_cast<float>(sum) + pair));
  }
  for (int i = 0; i < 4; ++i) sum += static_cast<std::uint32_t>(a[i] * static_cast<std::int8_t>(b[i]));
  return sum;
}

void add_products(bool bytes, int sums, int a, int b) {
  for (const int tile : {sums, a, b}) require_configured(tile);
  require(sums != a && sums != b && a != b, "a tile is named twice");
  require(shapes.rows[sums] == shapes.rows[a] && shapes.row_bytes[sums] == shapes.row_bytes[b] &&
              shapes.row_bytes[a] == 4 * shapes.rows[b],
          "the shapes do not fit");
  for (int row = 0; row < shapes.rows[sums]; ++row) {
    for (int column = 0; column < shapes.row_bytes[sums]; column += 4) {
      std::uint32_t sum = 0;
      std::memcpy(&sum, &tiles[sums][row][column], sizeof sum);
      for (std::size_t k = 0; k < shapes.rows[b]; ++k)
        sum = add_word_products(bytes, sum, &tiles[a][row][4 * k], &tiles[b][k][column]);
      std::memcpy(&tiles[sums][row][column], &sum, sizeof sum);
    }
  }
  ++products;
}

void carry_out(int /*signal*/, siginfo_t* /*info*/, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction next = decode(registers);
  const auto is = [&](int opcode, Prefix prefix) { return next.opcode == opcode && next.prefix == prefix; };
  if (is(0x49, none)) {  // ldtilecfg and tilerelease
    configure(next.address);
  } else if (is(0x49, xf2)) {  // tilezero
    require_configured(next.reg);
    std::memset(tiles[next.reg], 0, sizeof tiles[0]);
  } else if (next.opcode == 0x4b && next.prefix != none) {  // tileloadd, tileloaddt1 and tilestored
    move_rows(next);
  } else {  // tdpbusd and tdpbf16ps
    require(is(0x5e, x66) || is(0x5c, xf3), "the stand-in lacks this instruction");
    add_products(next.opcode == 0x5e, next.reg, next.rm, next.third);
  }
  registers[REG_RIP] += next.length;
}

}  // namespace

AmxStandIn* amx_stand_in() {
  static AmxStandIn stand_in;
  const Processor& real = real_processor();
  return !real.amx && real.avx512 && real.avx512_vnni && real.fast_avx512_bf16 ? &stand_in : nullptr;
}

std::size_t amx_products() { return products; }
std::size_t threads_holding_tiles() { return holders; }

}  // namespace inlay::test

const Processor& posed_processor() {
  static const Processor posed = [] {
    Processor processor = real_processor();
    processor.amx = processor.amx || inlay::test::amx_stand_in() != nullptr;
    return processor;
  }();
  return posed;
}

// Catch2 takes the signal back after each test.
bool posed_permit_amx() {
  inlay::test::AmxStandIn* const stand_in = inlay::test::amx_stand_in();
  if (stand_in == nullptr) return real_permit_amx();
  ++stand_in->requests;
  struct sigaction action {};
  action.sa_sigaction = inlay::test::carry_out;
  action.sa_flags = SA_SIGINFO;
  return !stand_in->is_refused && sigaction(SIGILL, &action, nullptr) == 0;
}
