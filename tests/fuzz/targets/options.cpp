#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>

#include "tests/fuzz/targets/target.hpp"

namespace inlay::fuzz {
namespace {

Graph small_graph() {
  GraphBuilder builder;
  const ValueId x = builder.input("x", DataType::f32, {builder.dimension("rows"), 4});
  const ValueId product = builder.add(op::MatMul{}, {x, builder.constant(Tensor<float>({4, 3}))});
  builder.output("y", builder.add(op::Unary{Activation::relu()}, {product}));
  return std::move(builder).finish().value();
}

void try_options(std::string_view json) {
  static const Graph graph = small_graph();
  Result<Options> options = runtime().options().with(json);
  if (!accepted(options.status())) return;
  // These would reach outside the process.
  options->plugins.clear();
  options->cache_dir.clear();
  options->cache_fd = -1;
  options->dump_dir.clear();
  options->memory_limit_bytes =
      std::min(options->memory_limit_bytes - 1, runtime().options().memory_limit_bytes) + 1;
  Result<Runtime> configured = Runtime::create(*options);
  if (!accepted(configured.status())) return;
  // Its options have been checked by now, and a driver is too slow to fuzz.
  (void)configured->remove_backend("opencl");
  std::erase_if(options->settings, [](const auto& setting) { return setting.first.starts_with("opencl."); });
  run_model(configured->load(graph, *options));
}

}  // namespace
}  // namespace inlay::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  inlay::fuzz::try_options({reinterpret_cast<const char*>(data), size});
  return 0;
}
