// The splicer's text. On an NVIDIA device, the chain trial and every model run what it makes.

#include "src/backends/opencl/nvidia/splicer.hpp"

#include "src/backends/opencl/nvidia/table.hpp"
#include "tests/backends/opencl/nvidia/sample_ptx.hpp"
#include "tests/support/catch.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;
using detail::text;

std::string spliced(std::string_view body) {
  Splicer splicer;
  REQUIRE(splicer.add(sample_ptx("k", body), "k").ok());
  const std::string ptx = splicer.finish(132);
  return ptx.substr(ptx.find("\nchain_kernel_0:"));
}

bool has(const std::string& ptx, std::string_view part) { return ptx.find(part) != std::string::npos; }

TEST_CASE("a spliced kernel reads its own grid, arguments and barrier, and no cached constants") {
  const std::string ptx = spliced(R"(mov.u32 %r1, %ctaid.y; // not %ctaid.x
mov.b32 %r2, %envreg7;
mov.b32 %r3, %envreg3;
@%p1 ld.global.nc.v4.f32 {%f1, %f2, %f3, %f4}, [%rd1+16];
bar.sync 	0;
@%p2 ret;)");
  CHECK(has(ptx, "mov.u32 %r1, %chain_y; // not %ctaid.x\nmov.b32 %r2, %chain_down;\nmov.b32 %r3, 0;\n"));
  CHECK(has(ptx,
            "@%p1 ld.global.v4.f32 {%f1, %f2, %f3, %f4}, [%rd1+16];\nbar.sync %chain_barrier, %chain_size;"));
  CHECK(has(ptx, "@%p2 bra chain_done;"));
  CHECK(has(ptx, text("add.u64 k_param_2, %chain_entry, ", sizeof(ChainEntry) + 16, ";")));
  CHECK(has(ptx, text("add.u64 k_param_3, %chain_entry, ", sizeof(ChainEntry) + 32, ";")));
  CHECK(has(ptx, "ld.param.u64 k_param_0, [k_param_0];"));
  CHECK(!has(ptx, "ld.param.u64 k_param_1, [k_param_1];"));
}

TEST_CASE("a spliced kernel has the group size that it requires, or else its entry's") {
  CHECK(has(spliced(""), "mov.u32 %chain_size, 64;"));
  std::string ptx = sample_ptx("k");
  ptx.insert(ptx.find(".reqntid"), "//");
  Splicer splicer;
  REQUIRE(splicer.add(ptx, "k").ok());
  CHECK(!has(splicer.finish(132), "mov.u32 %chain_size"));
  CHECK(splicer.finish(132).rfind("ld.param.u32 %chain_size") > splicer.finish(132).find("chain_kernel_0:"));
}

TEST_CASE("a spliced kernel writes all its registers before it reads any") {
  CHECK(has(spliced(".reg .pred %p<1>;\n\t.reg .f32 \t%f<2>;\nfirst;"),
            "mov.pred %p0, 0;\n\t.reg .f32 \t%f<2>;\nmov.f32 %f0, 0.0;\nmov.f32 %f1, 0.0;\nfirst;"));
}

TEST_CASE("a spliced kernel waits first, or where it says") {
  const std::string plain = spliced("first;\nsecond;");
  CHECK(plain.find("fence.acquire") < plain.find("first;"));
  const std::string marked = spliced("first;\n\t//await_earlier_launches\nsecond;");
  CHECK(marked.find("fence.acquire") > marked.find("first;"));
  CHECK(marked.find("fence.acquire") < marked.find("second;"));
}

TEST_CASE(
    "a token's kernel has short arguments, prefetches while it waits, and keeps a pace unless it is first") {
  Splicer splicer;
  const ArgumentPacking packing = splicer.add(sample_token_ptx("k"), "k").value().packing;
  CHECK(packing.buffers == 2);
  CHECK(packing.shared_from == 112);
  const std::string whole = splicer.finish(132);
  const std::string ptx = whole.substr(whole.find("\nchain_kernel_0:"));
  CHECK(has(ptx, text("ld.param.u8 %chain_a, [%chain_entry+", sizeof(ChainEntry) + 1,
                      "];\nmad.wide.u32 k_param_1,")));
  CHECK(has(ptx, text("add.u64 k_param_2, %chain_entry, ", sizeof(ChainEntry) + 16, ";")));
  CHECK(has(ptx, "mov.b64 k_param_3, chain_table;"));
  CHECK(has(ptx, "@%chain_test pace;"));
  CHECK(has(ptx, "cp.async.bulk.prefetch"));
  CHECK(!has(spliced("//await_earlier_launches"), "cp.async.bulk.prefetch"));
}

TEST_CASE("local arrays keep their alignment in every group of a task") {
  Splicer splicer;
  const std::string arrays = ".shared .align 4 .b8 k_$_small[20];\n.shared .align 16 .b8 k_$_large[100];";
  CHECK(splicer.add(sample_ptx("k", arrays), "k")->local_bytes == 32 + 112);
  CHECK(splicer.local_bytes() == 2 * (32 + 112));
  CHECK(has(splicer.finish(2),
            "mov.u64 k_$_large, chain_local+32;\nmad.wide.u32 k_$_large, %chain_seat, 144,"));
  CHECK(splicer.add(sample_ptx("k", ".shared .align 16 .b8 k_$_own[65536];"), "k").ok());
  CHECK(splicer.local_bytes() == 65536);
}

TEST_CASE("a kernel that might mean something else in a chain is refused, and leaves no trace") {
  const auto [body, reason] = GENERATE(table<const char*, const char*>({
      {"call.uni (retval0), helper;", "call.uni"},
      {"mov.b32 %r1, %envreg9;", "%envreg9"},
      {"mov.u32 %r1, %nctaid.x;", "%nctaid.x"},
      {"bar.sync 1;", "bar.sync"},
      {"barrier.sync 0;", "barrier.sync"},
      {"exit;", "exit"},
      {"ld.const.u32 %r1, [digits+4];", "digits"},
      {".shared .align 16 .b8 k_$_huge[114688];", "local memory"},
      {".shared .align 16 .b8 k_$_square[4][4];", "unknown form"},
  }));
  Splicer splicer;
  REQUIRE(splicer.add(sample_ptx("k"), "k").ok());
  const std::string before = splicer.finish(132);
  const auto added = splicer.add(sample_ptx("k", body, ".const .align 4 .b8 digits[8] = {1, 2};"), "k");
  REQUIRE(!added.ok());
  CHECK(has(added.error().message, reason));
  CHECK(splicer.finish(132) == before);
}

TEST_CASE("text that is cut short or lacks the kernel is refused") {
  const std::string whole = sample_ptx("k");
  for (std::size_t size = 0; size + 1 < whole.size(); ++size)
    CHECK(!Splicer().add(whole.substr(0, size), "k").ok());
  CHECK(!Splicer().add(whole, "absent").ok());
}

}  // namespace
}  // namespace inlay::test
