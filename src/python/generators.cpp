#include <algorithm>

#include <nanobind/stl/vector.h>
#include <inlay/detail/support/interruption.hpp>
#include <inlay/generate.hpp>

#include "src/python/arrays.hpp"

namespace inlay::python {
namespace {

using Tokens = std::vector<TokenId>;

/// A Generator that refuses a second thread.
class GuardedGenerator {
 public:
  GuardedGenerator(const Model& model, const GeneratorOptions& options)
      : generator_(call_for([&] { return Generator::create(model, options); })) {}

  std::int64_t max_length() const { return generator_.max_length(); }
  nb::list inputs() const { return describe(generator_.inputs()); }

  void set_sampling(float temperature, std::int64_t top_k, float top_p, std::uint64_t seed) {
    const Turn turn = take_turn();
    check(generator_.set_sampling({temperature, top_k, top_p, seed}));
  }

  void set_input(nb::handle name, nb::handle value) {
    const Turn turn = take_turn();
    const std::string port = from_text(name);
    const Borrowed given = borrow(port, value, Copy::if_needed, generator_.inputs());
    call([&] { return generator_.set_input(port, given.view); });
  }

  void append(const Tokens& tokens, std::size_t row) {
    const Turn turn = take_turn();
    call([&] { return generator_.append(tokens, row); });
  }

  Tokens tokens(std::size_t row) {
    const Turn turn = take_turn();
    const std::span<const TokenId> held = generator_.tokens(row);
    return {held.begin(), held.end()};
  }

  void rewind(std::int64_t length, std::size_t row) {
    const Turn turn = take_turn();
    call([&] { return generator_.rewind(length, row); });
  }

  nb::object logits(std::size_t row, nb::handle timeout) {
    const Turn turn = take_turn();
    const RunOptions options = run_options(timeout, nullptr);
    return to_array(call_for([&]() -> Result<AnyTensor> {
      INLAY_ASSIGN(const std::span<const float> scores, generator_.logits(row, options));
      return AnyTensor::copy_of({DataType::f32, {std::ssize(scores)}, scores.data()});
    }));
  }

  TokenId next(std::size_t row, nb::handle timeout, StepObserver* observer) {
    const Turn turn = take_turn();
    const RunOptions options = run_options(timeout, observer);
    return call_for([&] { return generator_.next(row, options); });
  }

  std::vector<Tokens> generate(std::int64_t count, const Tokens& stop, nb::handle timeout) {
    const Turn turn = take_turn();
    // A small model's runs are each too brief to ask.
    const auto go_on = [](TokenId /*token*/, std::size_t /*row*/) { return !detail::is_interrupted(); };
    const GenerateOptions options{count, stop, go_on, run_options(timeout, nullptr)};
    return call_for([&] { return generator_.generate(options); });
  }

 private:
  Turn take_turn() { return {busy_, "generator"}; }

  Generator generator_;
  bool busy_ = false;
};

}  // namespace

void bind_generators(nb::module_& module, nb::class_<Model> models) {
  models.def("generator",
             [](const Model& model, std::size_t batch, std::int64_t max_length, std::int64_t capacity) {
               return new GuardedGenerator(model, {batch, max_length, capacity});
             });
  const auto given = nb::arg();
  const auto optional = nb::arg().none();
  nb::class_<GuardedGenerator>(module, "Generator")
      .def("max_length", &GuardedGenerator::max_length)
      .def("inputs", &GuardedGenerator::inputs)
      .def("set_sampling", &GuardedGenerator::set_sampling)
      .def("set_input", &GuardedGenerator::set_input, optional, optional)
      .def("append", &GuardedGenerator::append)
      .def("tokens", &GuardedGenerator::tokens)
      .def("rewind", &GuardedGenerator::rewind)
      .def("logits", &GuardedGenerator::logits, given, optional)
      .def("next", &GuardedGenerator::next, given, optional, optional)
      .def("generate", &GuardedGenerator::generate, given, given, optional);
}

}  // namespace inlay::python
