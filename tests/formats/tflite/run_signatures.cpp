// run_signatures MODEL OPTIONS SIGNATURE...
//
// Loads the signatures as siblings, and prints the bytes of weights that are allocated after each and whether
// it was stored. Then each line of the input is a signature's name and the int32 elements of its inputs, and
// is answered by a line with the elements of its float outputs.

#include <atomic>
#include <iostream>
#include <map>
#include <string>

#include <inlay/inlay.hpp>

namespace {

std::atomic<std::size_t> weight_bytes = 0;

struct CountedWeights : inlay::HeapAllocator {
  static void* allocate(std::size_t bytes, std::size_t alignment) {
    weight_bytes += bytes;
    return HeapAllocator::allocate(bytes, alignment);
  }
  static void deallocate(void* block, std::size_t bytes, std::size_t alignment) {
    weight_bytes -= bytes;
    HeapAllocator::deallocate(block, bytes, alignment);
  }
};

struct Signature {
  inlay::Model model;
  inlay::Runner runner;
};

inlay::Status answer(Signature& signature) {
  std::vector<inlay::AnyTensor> inputs;
  for (const inlay::PortInfo& port : signature.model.inputs()) {
    INLAY_ASSIGN(inputs.emplace_back(), inlay::AnyTensor::create(inlay::DataType::i32, port.shape));
    for (std::int32_t& element : inputs.back().as<std::int32_t>()) std::cin >> element;
    INLAY_TRY(signature.runner.bind(port.name, inputs.back()));
  }
  INLAY_TRY(signature.runner.run());
  for (std::size_t i = 0; i < signature.model.outputs().size(); ++i) {
    INLAY_ASSIGN(const inlay::AnyView output, signature.runner.output(i));
    for (std::int64_t k = 0; k < output.shape.count(); ++k)
      std::cout << static_cast<const float*>(output.data)[k] << ' ';
  }
  std::cout << '\n';
  return {};
}

inlay::Status serve(const std::vector<std::string>& arguments) {
  INLAY_ASSIGN(const inlay::Runtime runtime, inlay::Runtime::create(arguments[1]));
  inlay::Options options = runtime.options();
  options.signature = arguments[2];
  options.allocators.weights = CountedWeights();
  options.backend_allocators.push_back({options.backends[0], inlay::MemoryRole::weights, CountedWeights()});

  std::map<std::string, Signature> signatures;
  Signature* first = nullptr;
  for (const std::string& name : std::span(arguments).subspan(2)) {
    INLAY_ASSIGN(const inlay::Model model,
                 first == nullptr ? runtime.load(arguments[0], options) : first->model.signature(name));
    INLAY_ASSIGN(inlay::Runner runner, first == nullptr ? model.runner() : model.runner(first->runner));
    Signature& added = signatures.emplace(name, Signature{model, std::move(runner)}).first->second;
    if (first == nullptr) first = &added;
    std::cout << weight_bytes << ' '
              << (model.info().cache == inlay::CacheUse::hit || model.info().precompiled) << '\n';
  }
  std::cout.precision(9);
  for (std::string name; std::cin >> name;) INLAY_TRY(answer(signatures.at(name)));
  return {};
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 4) return 2;
  const inlay::Status served = serve({arguments + 1, arguments + count});
  if (!served) std::cerr << served.error().message << '\n';
  return served ? 0 : 1;
}
