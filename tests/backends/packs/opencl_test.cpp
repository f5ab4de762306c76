#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/packs/forged.hpp"

namespace inlay::test {
namespace {

TEST_CASE("OpenCL takes no table of offsets from a file") {
  const Options options = options_of(R"({"backends": ["opencl"], "fallback": false})");
  Case c;
  const ValueId joined = c.add(op::Concat{1}, {c.random_input({6, 8}), c.random_input({6, 8})});
  const ValueId groups = c.add(op::Reshape{}, {joined, c.integers({6, 2, 8})});
  c.expose(c.add(op::Transpose{{0, 2, 1}}, {groups}));
  const Model honest = checked(shared_runtime().load(c.built(), options));
  c.check("opencl", {.algorithm = "by table"});
  const Folder folder;
  require(honest.save(folder / "model.inlay"));
  CHECK(forge_packs(folder / "model.inlay", std::byte{0xff}) == 0);
  check_answers(checked(shared_runtime().load(folder / "model.inlay", options)), c);
}

}  // namespace
}  // namespace inlay::test
