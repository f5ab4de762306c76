#include <cmath>
#include <cstdlib>

#include "tests/fuzz/random_graph.hpp"
#include "tests/support/build.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

// The design's bound for whole models: these chain up to 20 operators.
constexpr double tolerance = 1e-4;

unsigned from_environment(const char* name, unsigned fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<unsigned>(std::strtoul(text, nullptr, 10)) : fallback;
}

std::vector<AnyTensor> run(const Model& model, const std::vector<AnyTensor>& fed) {
  std::vector<NamedInput> inputs;
  for (const AnyTensor& tensor : fed) inputs.push_back({model.inputs()[inputs.size()].name, tensor});
  return checked(model.run(inputs));
}

/// What `reference` makes of the graph when the readers of each quantised output are given the one in `got`.
/// A rounding that went the other way then cannot grow, so every operator is held to one step.
std::vector<AnyTensor> wanted_after(const Case& g, const std::vector<AnyTensor>& got) {
  Graph graph = g.built();
  std::vector<AnyTensor> fed = g.fed();
  for (std::size_t i = 0; i < got.size(); ++i) {
    const ValueId rounded = graph.outputs[i].value;
    if (!graph[rounded].is_quantized()) continue;
    const auto given = static_cast<ValueId>(graph.values.size());
    graph.values.push_back({{got[i].type(), got[i].shape(), graph[rounded].quantization}});
    graph.inputs.push_back({detail::text("given", i), given});
    fed.push_back(got[i]);
    for (Node& node : graph.nodes) std::replace(node.inputs.begin(), node.inputs.end(), rounded, given);
  }
  return run(checked(shared_runtime().load(graph, R"({"backends": ["reference"], "rewrite": false})")), fed);
}

void check_quantized(const Case& g, const std::string& backend) {
  INFO("on " << backend << '\n' << to_string(g.graph()));
  Options options = shared_runtime().options();
  options.backends = {backend};
  const Model model = checked(shared_runtime().load(g.built(), options));
  std::string steps;
  for (const NodeInfo& node : model.info().nodes) {
    INFO(node.name << ": " << node.reason);
    CHECK(node.backend == backend);
    steps += node.name + ':' + node.op + ' ';
  }
  INFO("steps: " << steps);
  const std::vector<AnyTensor> got = run(model, g.fed());
  const std::vector<AnyTensor> wanted = wanted_after(g, got);
  for (std::size_t i = 0; i < got.size(); ++i) {
    INFO("output " << i);
    REQUIRE(got[i].shape() == wanted[i].shape());
    if (is_float(got[i].type())) {
      CHECK(relative_error(got[i], wanted[i]) <= tolerance);
      continue;
    }
    const std::vector<double> ours = elements_of(got[i]);
    const std::vector<double> theirs = elements_of(wanted[i]);
    double most_steps = 0;
    for (std::size_t k = 0; k < ours.size(); ++k)
      most_steps = std::max(most_steps, std::abs(ours[k] - theirs[k]));
    CHECK(most_steps <= 1);
  }
}

void check_stored(const Case& g) {
  INFO(to_string(g.graph()));
  const Folder folder;
  const Runtime& runtime = shared_runtime();
  Options cached = runtime.options();
  cached.cache_dir = folder / "cache";
  const Model plain = checked(runtime.load(g.built()));
  const Model miss = checked(runtime.load(g.built(), cached));
  const Model hit = checked(runtime.load(g.built(), cached));
  require(hit.save(folder / "graph.inlay"));
  const Model compiled = checked(runtime.load(folder / "graph.inlay"));
  const Model portable = checked(runtime.load(folder / "graph.inlay", R"({"trust_prepared": false})"));
  CHECK(hit.info().cache == CacheUse::hit);
  CHECK(compiled.info().precompiled);

  const std::vector<AnyTensor> wanted = run(plain, g.fed());
  for (const Model& model : {miss, hit, compiled, portable}) {
    const std::vector<AnyTensor> got = run(model, g.fed());
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      REQUIRE(got[i].shape() == wanted[i].shape());
      CHECK(relative_error(got[i], wanted[i]) == 0);
    }
  }
}

/// Odd seeds give quantised graphs. INLAY_FIRST_SEED and INLAY_GRAPHS choose other graphs, or more.
template <class Check>
void for_each_graph(unsigned count, const Check& check) {
  const unsigned first = from_environment("INLAY_FIRST_SEED", 0);
  const unsigned end = first + from_environment("INLAY_GRAPHS", count);
  for (unsigned seed = first; seed < end; ++seed) {
    INFO("seed " << seed);
    const int nodes = 2 + static_cast<int>(seed % 19);
    const bool is_quantized = seed % 2 != 0;
    check((is_quantized ? random_quantized_graph : random_graph)(seed / 2, nodes), is_quantized);
  }
}

void check_graphs(const std::string& backend, unsigned count) {
  for_each_graph(count, [&](const Case& g, bool is_quantized) {
    is_quantized ? check_quantized(g, backend) : g.check(backend, {.tolerance = tolerance});
  });
}

TEST_CASE("rewrites keep the answers of random graphs", "[reference]") { check_graphs("reference", 300); }

TEST_CASE("the CPU agrees with the reference on random graphs", "[cpu]") { check_graphs("cpu", 600); }

TEST_CASE("the cache and .inlay files keep the answers of random graphs", "[stored]") {
  for_each_graph(60, [](const Case& g, bool /*is_quantized*/) { check_stored(g); });
}

// Few, since PoCL compiles for each.
TEST_CASE("OpenCL agrees with the reference on random graphs", "[opencl][needs-opencl]") {
  check_graphs("opencl", 10);
}

}  // namespace
}  // namespace inlay::test
