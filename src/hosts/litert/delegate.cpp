// What LiteRT calls.

#include <algorithm>

#include "src/hosts/common/entry_point.hpp"
#include "src/hosts/litert/claims.hpp"
#include "src/hosts/litert/kernel.hpp"

namespace inlay::detail::hosts::litert {
namespace {

/// Several interpreters may use one, from any threads.
struct InlayDelegate : Delegate {
  HostOptions options;
  Runtime runtime;
};

/// Those of the subgraph that this thread is replacing nodes of. LiteRT passes `init` nothing of the kind.
thread_local const Claims* current_claims = nullptr;

void report(const Status& failure, FunctionRef<void(const char*)> to) {
  if (!attempt([&] { to(text("Inlay: ", failure.error()).c_str()); })) to("Inlay: out of memory");
}

Outcome reported(Context* context, FunctionRef<void()> work) {
  const Status status = attempt(work);
  if (status) return Outcome::ok;
  report(status, [&](const char* message) { context->ReportError(context, "%s", message); });
  return Outcome::error;
}

/// Inlay takes the threads that the interpreter was given, unless its own options say otherwise.
Options options_in(const Context& context, Options options) {
  const std::string threads = "cpu.threads";
  if (context.recommended_num_threads >= 0 &&
      std::ranges::none_of(options.settings, [&](const auto& entry) { return entry.first == threads; }))
    options.set(threads, std::max(context.recommended_num_threads, 1));
  if (options.name.empty()) options.name = "litert";
  return options;
}

void* init(Context* context, const char* buffer, std::size_t /*length*/) {
  const auto& partition = *reinterpret_cast<const DelegateParams*>(buffer);
  const auto& delegate = static_cast<const InlayDelegate&>(*partition.delegate);
  Kernel* kernel = nullptr;
  reported(context, [&] {
    kernel = new Kernel(*context, current_claims->subgraph_of(partition), delegate.runtime,
                        options_in(*context, delegate.options.inlay));
  });
  return kernel;
}

template <void (Kernel::*method)()>
Outcome call_kernel(Context* context, Node* node) {
  auto* kernel = static_cast<Kernel*>(node->user_data);
  return kernel != nullptr ? reported(context, [&] { (kernel->*method)(); }) : Outcome::error;
}

Outcome apply(Context* context, Delegate* delegate) {
  const Registration registration{
      .init = init,
      .free = [](Context* /*context*/, void* kernel) { delete static_cast<Kernel*>(kernel); },
      .prepare = call_kernel<&Kernel::prepare>,
      .invoke = call_kernel<&Kernel::invoke>,
      .custom_name = "InlayDelegate",
      .version = 1};
  return reported(context, [&] {
    const Claims claims(*context, static_cast<InlayDelegate*>(delegate)->options);
    const std::vector<int> nodes = claims.claimed();
    current_claims = &claims;
    const Outcome replaced = context->ReplaceNodeSubsetsWithDelegateKernels(
        context, registration, reinterpret_cast<const IntArray*>(nodes.data()), delegate);
    current_claims = nullptr;
    if (replaced != Outcome::ok) refuse(ErrorCode::internal, {"LiteRT did not hand over its nodes"});
  });
}

}  // namespace

INLAY_HOST_ENTRY Delegate* tflite_plugin_create_delegate(const char* const* keys, const char* const* values,
                                                         std::size_t count,
                                                         void (*report_error)(const char*)) {
  Delegate* delegate = nullptr;
  const Status status = attempt([&] {
    StringOptions given;
    // LiteRT's Python package passes an int, which leaves the upper half undefined.
    for (std::size_t i = 0; i < static_cast<std::uint32_t>(count); ++i) {
      if (keys == nullptr || values == nullptr || keys[i] == nullptr || values[i] == nullptr)
        refuse(ErrorCode::invalid_argument, {"the key or value of option ", i, " is null"});
      given.emplace_back(keys[i], values[i]);
    }
    HostOptions options = unwrap(read_options(given));
    Runtime runtime = unwrap(Runtime::create(options.inlay));
    delegate = new InlayDelegate{
        {.Prepare = apply, .flags = allow_dynamic_tensors}, std::move(options), std::move(runtime)};
  });
  if (!status && report_error != nullptr) report(status, [&](const char* message) { report_error(message); });
  return delegate;
}

INLAY_HOST_ENTRY void tflite_plugin_destroy_delegate(Delegate* delegate) {
  delete static_cast<InlayDelegate*>(delegate);
}

}  // namespace inlay::detail::hosts::litert
