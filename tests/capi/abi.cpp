// The record of the C API's binary interface. A released line is never changed or removed. For a new function
// or constant, add a line and raise INLAY_API_VERSION.
//
// It compiles only if the types and numbers hold, and links only if the functions exist. Run, it calls each
// of them with nothing but nulls and zeros. test_exports.py holds the library's symbols to it.

#include <cstdio>
#include <cstring>
#include <type_traits>

#include <inlay/inlay.h>

static_assert(INLAY_OK == 0 && INLAY_ERROR_INVALID_ARGUMENT == 1 && INLAY_ERROR_INVALID_OPTION == 2 &&
              INLAY_ERROR_INVALID_MODEL == 3 && INLAY_ERROR_NOT_FOUND == 4 && INLAY_ERROR_IO == 5 &&
              INLAY_ERROR_UNSUPPORTED == 6 && INLAY_ERROR_OUT_OF_MEMORY == 7 &&
              INLAY_ERROR_LIMIT_EXCEEDED == 8 && INLAY_ERROR_UNAVAILABLE == 9 && INLAY_ERROR_DEVICE == 10 &&
              INLAY_ERROR_CANCELLED == 11 && INLAY_ERROR_DEADLINE_EXCEEDED == 12 &&
              INLAY_ERROR_INTERNAL == 13);
static_assert(INLAY_FLOAT32 == 0 && INLAY_FLOAT16 == 1 && INLAY_BFLOAT16 == 2 && INLAY_FLOAT64 == 3 &&
              INLAY_INT8 == 4 && INLAY_UINT8 == 5 && INLAY_INT16 == 6 && INLAY_UINT16 == 7 &&
              INLAY_INT32 == 8 && INLAY_UINT32 == 9 && INLAY_INT64 == 10 && INLAY_UINT64 == 11 &&
              INLAY_BOOL == 12);
static_assert(INLAY_MEMORY_WEIGHTS == 1 && INLAY_MEMORY_ACTIVATIONS == 2 && INLAY_MEMORY_SCRATCH == 4);
static_assert(INLAY_LOG_DEBUG == 0 && INLAY_LOG_INFO == 1 && INLAY_LOG_WARNING == 2);
static_assert(INLAY_PRIORITY_LOW == 0 && INLAY_PRIORITY_MEDIUM == 1 && INLAY_PRIORITY_HIGH == 2);
static_assert(INLAY_CACHE_OFF == 0 && INLAY_CACHE_MISS == 1 && INLAY_CACHE_HIT == 2);

static_assert(std::is_same_v<InlayRelease, void (*)(void*)>);
static_assert(std::is_same_v<InlayAllocate, void* (*)(void*, uint64_t, uint64_t)>);
static_assert(std::is_same_v<InlayDeallocate, void (*)(void*, void*, uint64_t, uint64_t)>);
static_assert(std::is_same_v<InlayLog, void (*)(void*, int32_t, const char*)>);
static_assert(std::is_same_v<InlayRunCallback, void (*)(void*, InlayError*, InlayValues*)>);
static_assert(std::is_same_v<InlayTokenCallback, int32_t (*)(void*, uint64_t, int64_t)>);

namespace {

int failures = 0;

template <class Return, class... Arguments>
void call_with_nothing(const char* name, Return (*function)(Arguments...)) {
  bool right = true;
  if constexpr (std::is_same_v<Return, InlayError*>) {
    InlayError* error = function(Arguments{}...);
    right = inlay_error_code(error) == INLAY_ERROR_INVALID_ARGUMENT &&
            std::strstr(inlay_error_message(error), name) != nullptr;
    inlay_error_free(error);
  } else if constexpr (std::is_void_v<Return> || !(std::is_pointer_v<Arguments> || ...)) {
    function(Arguments{}...);
  } else if constexpr (std::is_same_v<Return, const char*>) {
    right = *function(Arguments{}...) == '\0';
  } else {
    right = function(Arguments{}...) == Return{};
  }
  if (right) return;
  std::printf("%s does not refuse null as the header says\n", name);
  ++failures;
}

}  // namespace

#define FUNCTION(name, type)                           \
  static_assert(std::is_same_v<decltype(name), type>); \
  call_with_nothing(#name, name)

int main() {
  // INLAY_API_VERSION 1
  FUNCTION(inlay_api_version, int32_t());
  FUNCTION(inlay_version, const char*());
  FUNCTION(inlay_error_code, int32_t(const InlayError*));
  FUNCTION(inlay_error_message, const char*(const InlayError*));
  FUNCTION(inlay_error_text, const char*(const InlayError*));
  FUNCTION(inlay_error_node, const char*(const InlayError*));
  FUNCTION(inlay_error_free, void(InlayError*));
  FUNCTION(inlay_type_size, uint64_t(int32_t));
  FUNCTION(inlay_type_name, const char*(int32_t));
  FUNCTION(inlay_value_name, const char*(const InlayValue*));
  FUNCTION(inlay_value_type, int32_t(const InlayValue*));
  FUNCTION(inlay_value_rank, int32_t(const InlayValue*));
  FUNCTION(inlay_value_shape, const int64_t*(const InlayValue*));
  FUNCTION(inlay_value_data, const void*(const InlayValue*));
  FUNCTION(inlay_value_bytes, uint64_t(const InlayValue*));
  FUNCTION(inlay_values_create, InlayError * (InlayValues**));
  FUNCTION(inlay_values_add,
           InlayError * (InlayValues*, const char*, int32_t, const int64_t*, int32_t, const void*, uint64_t));
  FUNCTION(inlay_values_add_view,
           InlayError * (InlayValues*, const char*, int32_t, const int64_t*, int32_t, const void*, uint64_t));
  FUNCTION(inlay_values_count, uint64_t(const InlayValues*));
  FUNCTION(inlay_values_get, InlayError * (const InlayValues*, uint64_t, const InlayValue**));
  FUNCTION(inlay_values_find, InlayError * (const InlayValues*, const char*, const InlayValue**));
  FUNCTION(inlay_values_free, void(InlayValues*));
  FUNCTION(inlay_options_create, InlayError * (const char*, InlayOptions**));
  FUNCTION(inlay_options_add, InlayError * (InlayOptions*, const char*));
  FUNCTION(inlay_options_set_allocator,
           InlayError * (InlayOptions*, int32_t, InlayAllocate, InlayDeallocate, void*, InlayRelease));
  FUNCTION(inlay_options_set_log, InlayError * (InlayOptions*, InlayLog, void*, InlayRelease));
  FUNCTION(inlay_options_free, void(InlayOptions*));
  FUNCTION(inlay_stop_create, InlayError * (InlayStop**));
  FUNCTION(inlay_stop_request, InlayError * (const InlayStop*));
  FUNCTION(inlay_stop_free, void(InlayStop*));
  FUNCTION(inlay_run_options_create, InlayError * (InlayRunOptions**));
  FUNCTION(inlay_run_options_set_stop, InlayError * (InlayRunOptions*, const InlayStop*));
  FUNCTION(inlay_run_options_set_timeout, InlayError * (InlayRunOptions*, int64_t));
  FUNCTION(inlay_run_options_set_single_thread, InlayError * (InlayRunOptions*, int32_t));
  FUNCTION(inlay_run_options_set_priority, InlayError * (InlayRunOptions*, int32_t));
  FUNCTION(inlay_run_options_set_stream, InlayError * (InlayRunOptions*, int64_t));
  FUNCTION(inlay_run_options_free, void(InlayRunOptions*));
  FUNCTION(inlay_runtime_create, InlayError * (const char*, InlayRuntime**));
  FUNCTION(inlay_runtime_create_with, InlayError * (const InlayOptions*, InlayRuntime**));
  FUNCTION(inlay_runtime_check_backend, InlayError * (const InlayRuntime*, const char*));
  FUNCTION(inlay_runtime_check, InlayError * (const InlayRuntime*));
  FUNCTION(inlay_runtime_free, void(InlayRuntime*));
  FUNCTION(inlay_cache_purge, InlayError * (const char*));
  FUNCTION(inlay_model_load, InlayError * (const InlayRuntime*, const char*, const char*, InlayModel**));
  FUNCTION(inlay_model_load_memory,
           InlayError * (const InlayRuntime*, const void*, uint64_t, const char*, InlayModel**));
  FUNCTION(inlay_model_load_descriptor,
           InlayError * (const InlayRuntime*, int32_t, int64_t, int64_t, const char*, InlayModel**));
  FUNCTION(inlay_model_load_cached, InlayError * (const InlayRuntime*, const char*, InlayModel**));
  FUNCTION(inlay_model_load_signature,
           InlayError * (const InlayModel*, const char*, const char*, InlayModel**));
  FUNCTION(inlay_model_save, InlayError * (const InlayModel*, const char*, int32_t));
  FUNCTION(inlay_model_unload, InlayError * (const InlayModel*));
  FUNCTION(inlay_model_free, void(InlayModel*));
  FUNCTION(inlay_model_input_count, uint64_t(const InlayModel*));
  FUNCTION(inlay_model_output_count, uint64_t(const InlayModel*));
  FUNCTION(inlay_model_input, InlayError * (const InlayModel*, uint64_t, const InlayPort**));
  FUNCTION(inlay_model_output, InlayError * (const InlayModel*, uint64_t, const InlayPort**));
  FUNCTION(inlay_port_name, const char*(const InlayPort*));
  FUNCTION(inlay_port_type, int32_t(const InlayPort*));
  FUNCTION(inlay_port_rank, int32_t(const InlayPort*));
  FUNCTION(inlay_port_shape, const int64_t*(const InlayPort*));
  FUNCTION(inlay_port_dimension_name, const char*(const InlayPort*, int32_t));
  FUNCTION(inlay_port_scale_count, uint64_t(const InlayPort*));
  FUNCTION(inlay_port_scales, const float*(const InlayPort*));
  FUNCTION(inlay_port_zero_points, const int32_t*(const InlayPort*));
  FUNCTION(inlay_port_scale_axis, int32_t(const InlayPort*));
  FUNCTION(inlay_port_scale_block, int64_t(const InlayPort*));
  FUNCTION(inlay_model_node_count, uint64_t(const InlayModel*));
  FUNCTION(inlay_model_node, InlayError * (const InlayModel*, uint64_t, const char**, const char**,
                                           const char**, const char**));
  FUNCTION(inlay_model_signature_count, uint64_t(const InlayModel*));
  FUNCTION(inlay_model_signature, InlayError * (const InlayModel*, uint64_t, const char**));
  FUNCTION(inlay_model_metadata_count, uint64_t(const InlayModel*));
  FUNCTION(inlay_model_metadata, InlayError * (const InlayModel*, uint64_t, const char**, const char**));
  FUNCTION(inlay_model_extra_file_count, uint64_t(const InlayModel*));
  FUNCTION(inlay_model_extra_file,
           InlayError * (const InlayModel*, uint64_t, const char**, const void**, uint64_t*));
  FUNCTION(inlay_model_cache_use, int32_t(const InlayModel*));
  FUNCTION(inlay_model_cache_reason, const char*(const InlayModel*));
  FUNCTION(inlay_model_run,
           InlayError * (const InlayModel*, const InlayValues*, const InlayRunOptions*, InlayValues**));
  FUNCTION(inlay_model_run_async,
           InlayError * (const InlayModel*, const InlayValues*, const InlayRunOptions*, InlayFuture**));
  FUNCTION(inlay_future_get, InlayError * (const InlayFuture*, InlayValues**));
  FUNCTION(inlay_future_wait, InlayError * (const InlayFuture*, int64_t, int32_t*));
  FUNCTION(inlay_future_cancel, InlayError * (const InlayFuture*));
  FUNCTION(inlay_future_free, void(InlayFuture*));
  FUNCTION(inlay_model_run_then, InlayError * (const InlayModel*, const InlayValues*, const InlayRunOptions*,
                                               InlayRunCallback, void*));
  FUNCTION(inlay_runner_create, InlayError * (const InlayModel*, InlayRunner**));
  FUNCTION(inlay_runner_create_sharing, InlayError * (const InlayModel*, InlayRunner*, InlayRunner**));
  FUNCTION(inlay_runner_bind_input,
           InlayError * (InlayRunner*, const char*, int32_t, const int64_t*, int32_t, const void*, uint64_t));
  FUNCTION(inlay_runner_bind_output,
           InlayError * (InlayRunner*, const char*, int32_t, const int64_t*, int32_t, void*, uint64_t));
  FUNCTION(inlay_runner_bind_dma_buf,
           InlayError * (InlayRunner*, const char*, int32_t, const int64_t*, int32_t, int32_t, uint64_t));
  FUNCTION(inlay_runner_forbid_copies, InlayError * (InlayRunner*, int32_t));
  FUNCTION(inlay_runner_keep_on_device, InlayError * (InlayRunner*, const char*));
  FUNCTION(inlay_runner_run, InlayError * (InlayRunner*, const InlayRunOptions*));
  FUNCTION(inlay_runner_output, InlayError * (InlayRunner*, uint64_t, const InlayValue**));
  FUNCTION(inlay_runner_reset, InlayError * (InlayRunner*));
  FUNCTION(inlay_runner_save, InlayError * (InlayRunner*, InlayValues**));
  FUNCTION(inlay_runner_restore, InlayError * (InlayRunner*, const InlayValues*));
  FUNCTION(inlay_runner_free, void(InlayRunner*));
  FUNCTION(inlay_generator_create,
           InlayError * (const InlayModel*, uint64_t, int64_t, int64_t, InlayGenerator**));
  FUNCTION(inlay_generator_max_length, int64_t(const InlayGenerator*));
  FUNCTION(inlay_generator_set_sampling, InlayError * (InlayGenerator*, float, int64_t, float, uint64_t));
  FUNCTION(inlay_generator_input_count, uint64_t(const InlayGenerator*));
  FUNCTION(inlay_generator_input, InlayError * (const InlayGenerator*, uint64_t, const InlayPort**));
  FUNCTION(inlay_generator_set_input, InlayError * (InlayGenerator*, const char*, int32_t, const int64_t*,
                                                    int32_t, const void*, uint64_t));
  FUNCTION(inlay_generator_append, InlayError * (InlayGenerator*, uint64_t, const int64_t*, uint64_t));
  FUNCTION(inlay_generator_tokens,
           InlayError * (const InlayGenerator*, uint64_t, const int64_t**, uint64_t*));
  FUNCTION(inlay_generator_rewind, InlayError * (InlayGenerator*, uint64_t, int64_t));
  FUNCTION(inlay_generator_logits,
           InlayError * (InlayGenerator*, uint64_t, const InlayRunOptions*, const float**, uint64_t*));
  FUNCTION(inlay_generator_next, InlayError * (InlayGenerator*, uint64_t, const InlayRunOptions*, int64_t*));
  FUNCTION(inlay_generator_generate, InlayError * (InlayGenerator*, int64_t, const int64_t*, uint64_t,
                                                   const InlayRunOptions*, InlayTokenCallback, void*));
  FUNCTION(inlay_generator_free, void(InlayGenerator*));
  return failures == 0 ? 0 : 1;
}
