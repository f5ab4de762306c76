// A model's own runs, at once or through the queue, and the options of all runs.

#include <stop_token>

#include "src/capi/handles.hpp"

using namespace inlay;
using namespace inlay::detail::capi;

struct InlayStop {
  mutable std::stop_source source;  // It guards itself.
};

struct InlayFuture {
  std::optional<Future> future;
  InlayModel::Names output_names;
};

namespace {

static_assert(static_cast<int>(Priority::high) == INLAY_PRIORITY_HIGH);

std::vector<NamedInput> inputs_of(const InlayValues& list) {
  return {list.values.begin(), list.values.end()};
}

Status hand_over(const Result<std::vector<AnyTensor>>& outcome, const InlayModel::Names& names,
                 InlayValues** outputs) {
  INLAY_TRY(outcome);
  auto list = std::make_unique<InlayValues>();
  for (std::size_t i = 0; i < outcome->size(); ++i) append(*list, (*names)[i], (*outcome)[i]);
  *outputs = list.release();
  return {};
}

}  // namespace

RunOptions detail::capi::starting_now(const InlayRunOptions* options) {
  if (options == nullptr) return {};
  RunOptions started = options->options;
  if (options->timeout) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point now = Clock::now();
    if (*options->timeout < Clock::time_point::max() - now) started.deadline = now + *options->timeout;
  }
  return started;
}

InlayError* inlay_stop_create(InlayStop** stop) {
  return call(__func__, {result(stop, "stop")}, [&]() -> Status {
    *stop = new InlayStop;
    return {};
  });
}

InlayError* inlay_stop_request(const InlayStop* stop) {
  return call(__func__, {{stop, "stop"}}, [&]() -> Status {
    stop->source.request_stop();
    return {};
  });
}

void inlay_stop_free(InlayStop* stop) { delete stop; }

InlayError* inlay_run_options_create(InlayRunOptions** options) {
  return call(__func__, {result(options, "options")}, [&]() -> Status {
    *options = new InlayRunOptions;
    return {};
  });
}

InlayError* inlay_run_options_set_stop(InlayRunOptions* options, const InlayStop* stop) {
  return call(__func__, {{options, "options"}}, [&]() -> Status {
    options->options.stop = stop != nullptr ? stop->source.get_token() : std::stop_token();
    return {};
  });
}

InlayError* inlay_run_options_set_timeout(InlayRunOptions* options, int64_t nanoseconds) {
  return call(__func__, {{options, "options"}}, [&]() -> Status {
    options->timeout = nanoseconds < 0 ? std::nullopt : std::optional(std::chrono::nanoseconds(nanoseconds));
    return {};
  });
}

InlayError* inlay_run_options_set_single_thread(InlayRunOptions* options, int32_t single_thread) {
  return call(__func__, {{options, "options"}}, [&]() -> Status {
    options->options.single_thread = single_thread != 0;
    return {};
  });
}

InlayError* inlay_run_options_set_priority(InlayRunOptions* options, int32_t priority) {
  return call(__func__, {{options, "options"}}, [&]() -> Status {
    if (priority < INLAY_PRIORITY_LOW || priority > INLAY_PRIORITY_HIGH)
      return fail(ErrorCode::invalid_argument, priority, " is no InlayPriority");
    options->options.priority = static_cast<Priority>(priority);
    return {};
  });
}

InlayError* inlay_run_options_set_stream(InlayRunOptions* options, int64_t stream) {
  return call(__func__, {{options, "options"}}, [&]() -> Status {
    options->options.stream = stream < 0 ? std::nullopt : std::optional<std::uint64_t>(stream);
    return {};
  });
}

void inlay_run_options_free(InlayRunOptions* options) { delete options; }

InlayError* inlay_model_run(const InlayModel* model, const InlayValues* inputs,
                            const InlayRunOptions* options, InlayValues** outputs) {
  return call(__func__, {{model, "model"}, {inputs, "inputs"}, result(outputs, "outputs")}, [&] {
    return hand_over(model->model.run(inputs_of(*inputs), starting_now(options)), model->output_names,
                     outputs);
  });
}

InlayError* inlay_model_run_async(const InlayModel* model, const InlayValues* inputs,
                                  const InlayRunOptions* options, InlayFuture** future) {
  return call(__func__, {{model, "model"}, {inputs, "inputs"}, result(future, "future")}, [&]() -> Status {
    // Made ahead, since nothing may fail once the run is queued.
    auto handle = std::make_unique<InlayFuture>(InlayFuture{std::nullopt, model->output_names});
    INLAY_ASSIGN(handle->future, model->model.run_async(inputs_of(*inputs), starting_now(options)));
    *future = handle.release();
    return {};
  });
}

InlayError* inlay_future_get(const InlayFuture* future, InlayValues** outputs) {
  return call(__func__, {{future, "future"}, result(outputs, "outputs")},
              [&] { return hand_over(future->future->get(), future->output_names, outputs); });
}

InlayError* inlay_future_wait(const InlayFuture* future, int64_t nanoseconds, int32_t* ended) {
  return call(__func__, {{future, "future"}, result(ended, "ended")}, [&]() -> Status {
    using Time = std::chrono::nanoseconds;
    *ended = future->future->wait_for(nanoseconds < 0 ? Time::max() : Time(nanoseconds)) ? 1 : 0;
    return {};
  });
}

InlayError* inlay_future_cancel(const InlayFuture* future) {
  return call(__func__, {{future, "future"}}, [&]() -> Status {
    future->future->cancel();
    return {};
  });
}

void inlay_future_free(InlayFuture* future) { delete future; }

InlayError* inlay_model_run_then(const InlayModel* model, const InlayValues* inputs,
                                 const InlayRunOptions* options, InlayRunCallback callback, void* user_data) {
  return call(__func__, {{model, "model"}, {inputs, "inputs"}, {callback, "callback"}}, [&] {
    // The callback may free the handle before this call has returned.
    const Model held = model->model;
    const auto tell = [callback, user_data,
                       names = model->output_names](const Result<std::vector<AnyTensor>>& outcome) {
      InlayValues* outputs = nullptr;
      InlayError* error = call("", {}, [&] { return hand_over(outcome, names, &outputs); });
      callback(user_data, error, outputs);
    };
    return held.run_async(inputs_of(*inputs), tell, starting_now(options));
  });
}
