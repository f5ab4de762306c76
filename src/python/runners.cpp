#include <map>
#include <memory>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <inlay/detail/runtime/runner_state.hpp>

#include "src/python/arrays.hpp"

namespace inlay::python {
namespace {

/// A Runner, and the arrays that are bound to it.
class BoundRunner {
 public:
  BoundRunner(const Model& model, BoundRunner* sibling)
      : model_(model),
        busy_(sibling != nullptr ? sibling->busy_ : std::make_shared<bool>()),
        outputs_(model.outputs().size()),
        runner_(create(sibling)) {}

  void bind(nb::handle name, nb::handle value) {
    const Turn turn = take_turn();
    bind_value(from_text(name), value, Copy::never);
  }

  nb::list run(nb::handle inputs, const std::optional<std::vector<std::size_t>>& wanted, nb::handle timeout,
               StepObserver* observer) {
    const Turn turn = take_turn();
    if (!inputs.is_none()) {
      for_each_input(inputs, model_.inputs(), [&](const std::string& name, nb::handle value) {
        if (output_named(name) != nullptr)
          check(fail(ErrorCode::invalid_argument, '\'', name, "' is an output, which only bind() takes"));
        bind_value(name, value, copy_);
      });
    }
    const RunOptions options = run_options(timeout, observer);
    const std::size_t count = wanted ? wanted->size() : outputs_.size();
    const auto index_of = [&](std::size_t position) { return wanted ? (*wanted)[position] : position; };
    std::vector<AnyTensor> taken(outputs_.size());
    call([&]() -> Status {
      INLAY_TRY(runner_.run(options));
      detail::RunnerState& state = detail::RunnerState::of(runner_);
      for (std::size_t i = 0; i < count; ++i) {
        const std::size_t index = index_of(i);
        if (outputs_.at(index).is_valid() || taken[index].storage()) continue;
        INLAY_ASSIGN(taken[index], state.bindings().take_output(index, state.model().options()));
      }
      return {};
    });
    nb::list results;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t index = index_of(i);
      results.append(outputs_[index].is_valid() ? outputs_[index] : to_array(taken[index]));
    }
    return results;
  }

  nb::object copy_reason(nb::handle name) {
    const Turn turn = take_turn();
    const std::string port = from_text(name);
    const BindingInfo binding = call_for([&] { return runner_.binding(port); });
    return binding.copies ? to_text(binding.reason) : nb::none();
  }

  void forbid_copies(bool forbidden) {
    const Turn turn = take_turn();
    runner_.forbid_copies(forbidden);
    copy_ = forbidden ? Copy::never : Copy::if_needed;
  }

  void reset() {
    const Turn turn = take_turn();
    call([&] { return runner_.reset(); });
  }

  nb::list save() {
    const Turn turn = take_turn();
    nb::list values;
    for (const StateValue& value : call_for([&] { return runner_.save(); }))
      values.append(nb::make_tuple(to_text(value.name), to_array(value.tensor)));
    return values;
  }

  void restore(const nb::list& pairs) {
    const Turn turn = take_turn();
    std::vector<StateValue> values;
    for (const nb::handle pair : pairs) {
      const std::string name = from_text(pair[0]);
      const Borrowed given = borrow(name, pair[1], Copy::if_needed, model_.inputs());
      values.push_back({name, call_for([&] { return AnyTensor::copy_of(given.view); })});
    }
    call([&] { return runner_.restore(values); });
  }

 private:
  Turn take_turn() { return {*busy_, "runner"}; }

  Runner create(BoundRunner* sibling) {
    const Turn turn = take_turn();
    return call_for([&] { return sibling != nullptr ? model_.runner(sibling->runner_) : model_.runner(); });
  }

  /// A name that is both an input and an output means the input.
  nb::object* output_named(const std::string& name) {
    if (inputs_.contains(name) || detail::find_port(model_.inputs(), name) < model_.inputs().size())
      return nullptr;
    const std::size_t index = detail::find_port(model_.outputs(), name);
    return index < outputs_.size() ? &outputs_[index] : nullptr;
  }

  void bind_value(const std::string& name, nb::handle value, Copy copy) {
    Borrowed given = borrow(name, value, copy, model_.inputs(), model_.info().defaults);
    const AnyView& view = given.view;
    check(given.writable
              ? runner_.bind(name, AnyMutableView(view.type, view.shape, const_cast<void*>(view.data)))
              : runner_.bind(name, view));
    nb::object* output = output_named(name);
    (output != nullptr ? *output : inputs_[name]) = std::move(given.array);
  }

  Model model_;
  /// Runners that share state share this too.
  std::shared_ptr<bool> busy_;
  Copy copy_ = Copy::if_needed;
  std::map<std::string, nb::object> inputs_;
  /// Null where Inlay's own memory serves.
  std::vector<nb::object> outputs_;
  /// Last, so that it ends before the memory that is bound to it.
  Runner runner_;
};

}  // namespace

void bind_runners(nb::module_& module, nb::class_<Model> models) {
  const auto optional = nb::arg().none();
  models.def(
      "runner", [](const Model& model, BoundRunner* sibling) { return new BoundRunner(model, sibling); },
      optional);
  nb::class_<BoundRunner>(module, "Runner")
      .def("bind", &BoundRunner::bind, optional, optional)
      .def("run", &BoundRunner::run, optional, optional, optional, optional)
      .def("copy_reason", &BoundRunner::copy_reason)
      .def("forbid_copies", &BoundRunner::forbid_copies)
      .def("reset", &BoundRunner::reset)
      .def("save", &BoundRunner::save)
      .def("restore", &BoundRunner::restore);
}

}  // namespace inlay::python
