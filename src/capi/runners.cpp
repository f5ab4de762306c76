#include <algorithm>

#include "src/capi/handles.hpp"

using namespace inlay;
using namespace inlay::detail::capi;

struct InlayRunner {
  Model model;
  Runner runner;
  /// What inlay_runner_output lends. They are made ahead, so that it allocates nothing.
  std::vector<InlayValue> outputs;
};

namespace {

Status hand_over(const Model& model, Result<Runner> made, InlayRunner** runner) {
  INLAY_TRY(made);
  std::vector<InlayValue> outputs;
  for (const PortInfo& port : model.outputs()) outputs.push_back({{port.name, {}}});
  *runner = new InlayRunner{model, std::move(*made), std::move(outputs)};
  return {};
}

bool has_port(const std::vector<PortInfo>& ports, std::string_view name) {
  return std::any_of(ports.begin(), ports.end(), [&](const PortInfo& port) { return port.name == name; });
}

}  // namespace

InlayError* inlay_runner_create(const InlayModel* model, InlayRunner** runner) {
  return call(__func__, {{model, "model"}, result(runner, "runner")},
              [&] { return hand_over(model->model, model->model.runner(), runner); });
}

InlayError* inlay_runner_create_sharing(const InlayModel* model, InlayRunner* sibling, InlayRunner** runner) {
  return call(__func__, {{model, "model"}, {sibling, "sibling"}, result(runner, "runner")},
              [&] { return hand_over(model->model, model->model.runner(sibling->runner), runner); });
}

InlayError* inlay_runner_bind_input(InlayRunner* runner, const char* name, int32_t type, const int64_t* shape,
                                    int32_t rank, const void* data, uint64_t bytes) {
  return call(__func__, {{runner, "runner"}, {name, "name"}}, [&]() -> Status {
    INLAY_ASSIGN(const AnyView view, view_of(name, type, shape, rank, data, bytes));
    return runner->runner.bind(name, view);
  });
}

InlayError* inlay_runner_bind_output(InlayRunner* runner, const char* name, int32_t type,
                                     const int64_t* shape, int32_t rank, void* data, uint64_t bytes) {
  return call(__func__, {{runner, "runner"}, {name, "name"}}, [&]() -> Status {
    // Runner::bind would take it for the input.
    if (has_port(runner->model.inputs(), name))
      return fail(ErrorCode::invalid_argument, '\'', name, "' is an input, and cannot be bound as an output");
    if (!has_port(runner->model.outputs(), name))
      return fail(ErrorCode::invalid_argument, "the model has no output named '", name, '\'');
    INLAY_ASSIGN(const AnyView view, view_of(name, type, shape, rank, data, bytes));
    return runner->runner.bind(name, AnyMutableView(view.type, view.shape, data));
  });
}

InlayError* inlay_runner_bind_dma_buf(InlayRunner* runner, const char* name, int32_t type,
                                      const int64_t* shape, int32_t rank, int32_t descriptor,
                                      uint64_t offset) {
  return call(__func__, {{runner, "runner"}, {name, "name"}}, [&]() -> Status {
    INLAY_ASSIGN(const AnyView view, describe(name, type, shape, rank));
    INLAY_TRY(check_length("bytes", offset, 1));
    return runner->runner.bind(name, dma_buf_tensor(descriptor, view.type, view.shape, offset));
  });
}

InlayError* inlay_runner_forbid_copies(InlayRunner* runner, int32_t forbidden) {
  return call(__func__, {{runner, "runner"}}, [&]() -> Status {
    runner->runner.forbid_copies(forbidden != 0);
    return {};
  });
}

InlayError* inlay_runner_keep_on_device(InlayRunner* runner, const char* name) {
  return call(__func__, {{runner, "runner"}, {name, "name"}},
              [&] { return runner->runner.keep_on_device(name); });
}

InlayError* inlay_runner_run(InlayRunner* runner, const InlayRunOptions* options) {
  return call(__func__, {{runner, "runner"}}, [&] { return runner->runner.run(starting_now(options)); });
}

InlayError* inlay_runner_output(InlayRunner* runner, uint64_t index, const InlayValue** value) {
  return call(__func__, {{runner, "runner"}, result(value, "value")}, [&]() -> Status {
    INLAY_TRY(check_index("output", index, runner->outputs.size()));
    INLAY_ASSIGN(runner->outputs[index].tensor, runner->runner.output(static_cast<std::size_t>(index)));
    *value = &runner->outputs[index];
    return {};
  });
}

InlayError* inlay_runner_reset(InlayRunner* runner) {
  return call(__func__, {{runner, "runner"}}, [&] { return runner->runner.reset(); });
}

InlayError* inlay_runner_save(InlayRunner* runner, InlayValues** state) {
  return call(__func__, {{runner, "runner"}, result(state, "state")}, [&]() -> Status {
    INLAY_ASSIGN(const std::vector<StateValue> saved, runner->runner.save());
    auto list = std::make_unique<InlayValues>();
    for (const StateValue& value : saved) append(*list, value.name, value.tensor);
    *state = list.release();
    return {};
  });
}

InlayError* inlay_runner_restore(InlayRunner* runner, const InlayValues* state) {
  return call(__func__, {{runner, "runner"}, {state, "state"}}, [&]() -> Status {
    std::vector<StateValue> values;
    for (const InlayValue& value : state->values) {
      INLAY_ASSIGN(AnyTensor copy, AnyTensor::copy_of(value.tensor));
      values.push_back({value.name, std::move(copy)});
    }
    return runner->runner.restore(values);
  });
}

void inlay_runner_free(InlayRunner* runner) { delete runner; }
