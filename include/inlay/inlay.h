#ifndef INLAY_INLAY_H
#define INLAY_INLAY_H

/* Inlay's C API, in C99. It is stable as a binary: functions and constants are added, and never changed.
 *
 * - A function that can fail returns an InlayError, which the caller frees, or null for success. On failure
 *   its results are null or 0.
 * - A handle that arrives through `T**` is the caller's, to be given to its `_free` function, which accepts
 *   null. Handles may be freed in any order. A `const` pointer that arrives is borrowed, and is not freed.
 * - Null is allowed for an empty array, for JSON, for a run's options, and where a comment says so. Elsewhere
 *   it is an error, and a function that cannot fail gives 0, null or an empty string for it.
 * - Arguments are not kept past the call, unless a comment says so.
 * - Text and paths are UTF-8, and end in a zero byte.
 * - Any number of threads may share a handle in calls that take it as `const`. Any other call needs it alone.
 * - Callbacks must return: no exception, panic or longjmp may leave them. */

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */

#include <stdint.h>

/* Callers need no attribute, so one header serves the static and the shared library. A Windows DLL takes its
 * exports from the linker's list. */
#if defined(INLAY_EXPORT_C_API) && defined(__GNUC__) && !defined(_WIN32)
#define INLAY_API __attribute__((visibility("default")))
#else
#define INLAY_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Goes up whenever something is added. */
#define INLAY_API_VERSION 1

/* The library's INLAY_API_VERSION. A program needs at least the one that it was written for. */
INLAY_API int32_t inlay_api_version(void);
/* The release, as "major.minor.patch". */
INLAY_API const char* inlay_version(void);

/* ---- Errors ---- */

typedef struct InlayError InlayError;

enum InlayErrorCode {
  INLAY_OK = 0,
  INLAY_ERROR_INVALID_ARGUMENT = 1,   /* A wrong pointer, name, shape, type or index. */
  INLAY_ERROR_INVALID_OPTION = 2,     /* An option's key is unknown, or its value is wrong. */
  INLAY_ERROR_INVALID_MODEL = 3,      /* The file is damaged, or is no model. */
  INLAY_ERROR_NOT_FOUND = 4,          /* A file, back end or cache entry does not exist. */
  INLAY_ERROR_IO = 5,                 /* A file could not be read or written. */
  INLAY_ERROR_UNSUPPORTED = 6,        /* Valid, but the chosen back ends cannot do it. */
  INLAY_ERROR_OUT_OF_MEMORY = 7,      /* An allocation failed. */
  INLAY_ERROR_LIMIT_EXCEEDED = 8,     /* A limit on memory, size or the queue would be passed. */
  INLAY_ERROR_UNAVAILABLE = 9,        /* A device or driver is absent, or the model is unloaded. */
  INLAY_ERROR_DEVICE = 10,            /* A driver call failed. */
  INLAY_ERROR_CANCELLED = 11,         /* The run was stopped or replaced. */
  INLAY_ERROR_DEADLINE_EXCEEDED = 12, /* The run's time was up. */
  INLAY_ERROR_INTERNAL = 13           /* A fault in Inlay or in a back end. */
};

/* An InlayErrorCode; INLAY_OK for null. The strings below last as long as the error. */
INLAY_API int32_t inlay_error_code(const InlayError* error);
/* One sentence that names the cause. */
INLAY_API const char* inlay_error_message(const InlayError* error);
/* That sentence with the model, node and shapes concerned, as one line for a person. */
INLAY_API const char* inlay_error_text(const InlayError* error);
/* The node concerned, under the model's own name; may be empty. */
INLAY_API const char* inlay_error_node(const InlayError* error);
INLAY_API void inlay_error_free(InlayError* error);

/* ---- Tensors ---- */

/* Element types. A boolean is one byte, 0 or 1. */
enum InlayType {
  INLAY_FLOAT32 = 0,
  INLAY_FLOAT16 = 1,
  INLAY_BFLOAT16 = 2,
  INLAY_FLOAT64 = 3,
  INLAY_INT8 = 4,
  INLAY_UINT8 = 5,
  INLAY_INT16 = 6,
  INLAY_UINT16 = 7,
  INLAY_INT32 = 8,
  INLAY_UINT32 = 9,
  INLAY_INT64 = 10,
  INLAY_UINT64 = 11,
  INLAY_BOOL = 12
};

/* The bytes of one element; 0 if `type` is no InlayType. */
INLAY_API uint64_t inlay_type_size(int32_t type);
/* NumPy's name, such as "float32"; empty if `type` is no InlayType. */
INLAY_API const char* inlay_type_name(int32_t type);

/* A named tensor, dense and row-major. It is always borrowed, and so is what these functions give. */
typedef struct InlayValue InlayValue;

INLAY_API const char* inlay_value_name(const InlayValue* value);
INLAY_API int32_t inlay_value_type(const InlayValue* value);
INLAY_API int32_t inlay_value_rank(const InlayValue* value);
INLAY_API const int64_t* inlay_value_shape(const InlayValue* value);
INLAY_API const void* inlay_value_data(const InlayValue* value);
INLAY_API uint64_t inlay_value_bytes(const InlayValue* value);

/* A list of values: a run's inputs or outputs, or a runner's state. */
typedef struct InlayValues InlayValues;

INLAY_API InlayError* inlay_values_create(InlayValues** values);
/* Appends a copy of a tensor. Here and elsewhere, `bytes` must be exactly what `type` and `shape` come to. */
INLAY_API InlayError* inlay_values_add(InlayValues* values, const char* name, int32_t type,
                                       const int64_t* shape, int32_t rank, const void* data, uint64_t bytes);
/* The same without a copy. The list keeps `data`, which must be valid whenever the list is used. */
INLAY_API InlayError* inlay_values_add_view(InlayValues* values, const char* name, int32_t type,
                                            const int64_t* shape, int32_t rank, const void* data,
                                            uint64_t bytes);
INLAY_API uint64_t inlay_values_count(const InlayValues* values);
/* The value lasts until the list is added to or freed. */
INLAY_API InlayError* inlay_values_get(const InlayValues* values, uint64_t index, const InlayValue** value);
INLAY_API InlayError* inlay_values_find(const InlayValues* values, const char* name,
                                        const InlayValue** value);
INLAY_API void inlay_values_free(InlayValues* values);

/* ---- Options ---- */

/* A runtime's JSON options, with the callbacks that JSON cannot hold. */
typedef struct InlayOptions InlayOptions;

/* Called once, from any thread, when the callbacks that `user_data` was given with will not be called again.
 * That includes the failure of the call that it was given to. It may be null, and so may `user_data`. */
typedef void (*InlayRelease)(void* user_data);

enum InlayMemoryRole {
  INLAY_MEMORY_WEIGHTS = 1,     /* Packed once, and shared by a model's runners. */
  INLAY_MEMORY_ACTIVATIONS = 2, /* A runner's arena, outputs and state. */
  INLAY_MEMORY_SCRATCH = 4      /* What a step needs only while it runs. */
};

/* Gives a block on a multiple of `alignment`, or null. Several threads may call these two at once. */
typedef void* (*InlayAllocate)(void* user_data, uint64_t bytes, uint64_t alignment);
typedef void (*InlayDeallocate)(void* user_data, void* block, uint64_t bytes, uint64_t alignment);

enum InlayLogLevel { INLAY_LOG_DEBUG = 0, INLAY_LOG_INFO = 1, INLAY_LOG_WARNING = 2 };

/* Several threads may call it at once. The message lasts only for the call. */
typedef void (*InlayLog)(void* user_data, int32_t level, const char* message);

INLAY_API InlayError* inlay_options_create(const char* json, InlayOptions** options);
/* Lays more JSON over them: all of it, or nothing. */
INLAY_API InlayError* inlay_options_add(InlayOptions* options, const char* json);
/* Takes host memory from the callbacks, for `roles`, which is a sum of InlayMemoryRole. */
INLAY_API InlayError* inlay_options_set_allocator(InlayOptions* options, int32_t roles,
                                                  InlayAllocate allocate, InlayDeallocate deallocate,
                                                  void* user_data, InlayRelease release);
INLAY_API InlayError* inlay_options_set_log(InlayOptions* options, InlayLog log, void* user_data,
                                            InlayRelease release);
INLAY_API void inlay_options_free(InlayOptions* options);

/* A request to stop, which any thread may make. It cannot be withdrawn. */
typedef struct InlayStop InlayStop;

INLAY_API InlayError* inlay_stop_create(InlayStop** stop);
/* Present and later runs with this stop fail before their next step, with INLAY_ERROR_CANCELLED. */
INLAY_API InlayError* inlay_stop_request(const InlayStop* stop);
INLAY_API void inlay_stop_free(InlayStop* stop);

/* How runs are made. One may serve many runs, and may be freed while they go on. */
typedef struct InlayRunOptions InlayRunOptions;

enum InlayPriority { INLAY_PRIORITY_LOW = 0, INLAY_PRIORITY_MEDIUM = 1, INLAY_PRIORITY_HIGH = 2 };

INLAY_API InlayError* inlay_run_options_create(InlayRunOptions** options);
/* A null `stop` means none. */
INLAY_API InlayError* inlay_run_options_set_stop(InlayRunOptions* options, const InlayStop* stop);
/* The time counts from each call that is given these options. A negative one means no limit. */
INLAY_API InlayError* inlay_run_options_set_timeout(InlayRunOptions* options, int64_t nanoseconds);
/* Unless 0, keeps runs off the CPU pool's threads. */
INLAY_API InlayError* inlay_run_options_set_single_thread(InlayRunOptions* options, int32_t single_thread);
/* An InlayPriority, for asynchronous runs. */
INLAY_API InlayError* inlay_run_options_set_priority(InlayRunOptions* options, int32_t priority);
/* An asynchronous run replaces a waiting one of the same model and stream. A negative stream means none. */
INLAY_API InlayError* inlay_run_options_set_stream(InlayRunOptions* options, int64_t stream);
INLAY_API void inlay_run_options_free(InlayRunOptions* options);

/* ---- Runtimes ---- */

/* The back ends, with their threads and devices, and the default options. */
typedef struct InlayRuntime InlayRuntime;

INLAY_API InlayError* inlay_runtime_create(const char* json, InlayRuntime** runtime);
INLAY_API InlayError* inlay_runtime_create_with(const InlayOptions* options, InlayRuntime** runtime);
/* Succeeds if a back end, such as "opencl", can be used with the runtime's options, and otherwise says why
 * not. It opens every back end to ask. */
INLAY_API InlayError* inlay_runtime_check_backend(const InlayRuntime* runtime, const char* backend);
/* Likewise for any of the back ends that its options allow, the fallbacks included. */
INLAY_API InlayError* inlay_runtime_check(const InlayRuntime* runtime);
INLAY_API void inlay_runtime_free(InlayRuntime* runtime);

/* Empties a folder that `cache.dir` names of Inlay's files, and waits for that. Loaded models carry on. */
INLAY_API InlayError* inlay_cache_purge(const char* folder);

/* ---- Models ---- */

/* A loaded model. What is borrowed from it lasts until it is freed. */
typedef struct InlayModel InlayModel;

/* Loads an ONNX, TFLite or `.inlay` file. `json` is laid over the runtime's options. */
INLAY_API InlayError* inlay_model_load(const InlayRuntime* runtime, const char* path, const char* json,
                                       InlayModel** model);
/* The same from memory, which is copied. */
INLAY_API InlayError* inlay_model_load_memory(const InlayRuntime* runtime, const void* data, uint64_t bytes,
                                              const char* json, InlayModel** model);
/* The same from a part of an open file, which stays the caller's. A `length` of -1 means the rest of it. */
INLAY_API InlayError* inlay_model_load_descriptor(const InlayRuntime* runtime, int32_t descriptor,
                                                  int64_t offset, int64_t length, const char* json,
                                                  InlayModel** model);
/* Loads what the cache holds under `cache.token`, or fails with INLAY_ERROR_NOT_FOUND. */
INLAY_API InlayError* inlay_model_load_cached(const InlayRuntime* runtime, const char* json,
                                              InlayModel** model);
/* Loads another signature of a TFLite model, sharing its weights. */
INLAY_API InlayError* inlay_model_load_signature(const InlayModel* sibling, const char* name,
                                                 const char* json, InlayModel** model);
/* Writes a `.inlay` file. Unless `prepared` is 0, it also holds packed weights and built programs. */
INLAY_API InlayError* inlay_model_save(const InlayModel* model, const char* path, int32_t prepared);
/* Refuses new runs, waits for those in flight, cancels those that wait, and frees what no runner holds. */
INLAY_API InlayError* inlay_model_unload(const InlayModel* model);
/* Its runners, generators and queued runs carry on. */
INLAY_API void inlay_model_free(InlayModel* model);

/* The description of an input or output. It is always borrowed. */
typedef struct InlayPort InlayPort;

INLAY_API uint64_t inlay_model_input_count(const InlayModel* model);
INLAY_API uint64_t inlay_model_output_count(const InlayModel* model);
INLAY_API InlayError* inlay_model_input(const InlayModel* model, uint64_t index, const InlayPort** port);
INLAY_API InlayError* inlay_model_output(const InlayModel* model, uint64_t index, const InlayPort** port);

INLAY_API const char* inlay_port_name(const InlayPort* port);
INLAY_API int32_t inlay_port_type(const InlayPort* port);
/* -1 if it depends on the run. */
INLAY_API int32_t inlay_port_rank(const InlayPort* port);
/* With -1 for each size that depends on the run. */
INLAY_API const int64_t* inlay_port_shape(const InlayPort* port);
/* The model's name for a dimension; may be empty. */
INLAY_API const char* inlay_port_dimension_name(const InlayPort* port, int32_t axis);
/* 0 unless it is quantised, as real = (stored - zero point) * scale. There is a zero point for each scale.
 * More than one lie along the axis, one for each block of indices if the block is not 0. */
INLAY_API uint64_t inlay_port_scale_count(const InlayPort* port);
INLAY_API const float* inlay_port_scales(const InlayPort* port);
INLAY_API const int32_t* inlay_port_zero_points(const InlayPort* port);
INLAY_API int32_t inlay_port_scale_axis(const InlayPort* port);
INLAY_API int64_t inlay_port_scale_block(const InlayPort* port);

/* The steps that compute, and where each runs. `reason` says why the back ends that were preferred did not
 * take it. Any of the four results may be null. */
INLAY_API uint64_t inlay_model_node_count(const InlayModel* model);
INLAY_API InlayError* inlay_model_node(const InlayModel* model, uint64_t index, const char** name,
                                       const char** op, const char** backend, const char** reason);

/* The signatures of a TFLite model. */
INLAY_API uint64_t inlay_model_signature_count(const InlayModel* model);
INLAY_API InlayError* inlay_model_signature(const InlayModel* model, uint64_t index, const char** name);

INLAY_API uint64_t inlay_model_metadata_count(const InlayModel* model);
INLAY_API InlayError* inlay_model_metadata(const InlayModel* model, uint64_t index, const char** key,
                                           const char** value);

/* Files that travel with the model, such as its labels. */
INLAY_API uint64_t inlay_model_extra_file_count(const InlayModel* model);
INLAY_API InlayError* inlay_model_extra_file(const InlayModel* model, uint64_t index, const char** name,
                                             const void** data, uint64_t* bytes);

enum InlayCacheUse { INLAY_CACHE_OFF = 0, INLAY_CACHE_MISS = 1, INLAY_CACHE_HIT = 2 };

/* An InlayCacheUse, and why the cache could not be used or written. */
INLAY_API int32_t inlay_model_cache_use(const InlayModel* model);
INLAY_API const char* inlay_model_cache_reason(const InlayModel* model);

/* ---- Runs ---- */

/* Runs once from the model's initial state. The outputs are in the model's order, and outlive the model. */
INLAY_API InlayError* inlay_model_run(const InlayModel* model, const InlayValues* inputs,
                                      const InlayRunOptions* options, InlayValues** outputs);

/* The outcome of an asynchronous run. */
typedef struct InlayFuture InlayFuture;

/* The same on one of the runtime's threads. The inputs are copied before it returns. It fails at once, with
 * INLAY_ERROR_LIMIT_EXCEEDED, if the queue is full. */
INLAY_API InlayError* inlay_model_run_async(const InlayModel* model, const InlayValues* inputs,
                                            const InlayRunOptions* options, InlayFuture** future);
/* Waits for the run to end, and gives its outputs or its error. It may be called again. */
INLAY_API InlayError* inlay_future_get(const InlayFuture* future, InlayValues** outputs);
/* Sets `ended` to 1 if the run ended within that time. 0 only asks, and a negative time means no limit. */
INLAY_API InlayError* inlay_future_wait(const InlayFuture* future, int64_t nanoseconds, int32_t* ended);
INLAY_API InlayError* inlay_future_cancel(const InlayFuture* future);
/* Neither waits nor cancels. */
INLAY_API void inlay_future_free(InlayFuture* future);

/* Gets the error or the outputs, and frees them; the other is null. */
typedef void (*InlayRunCallback)(void* user_data, InlayError* error, InlayValues* outputs);

/* An asynchronous run that ends in a callback. If this call succeeds, and only then, the callback is called
 * once, on one of the runtime's threads or inside inlay_model_unload, unless the process is exiting. */
INLAY_API InlayError* inlay_model_run_then(const InlayModel* model, const InlayValues* inputs,
                                           const InlayRunOptions* options, InlayRunCallback callback,
                                           void* user_data);

/* ---- Runners ---- */

/* One stream of runs, with its working memory, bindings and state. */
typedef struct InlayRunner InlayRunner;

INLAY_API InlayError* inlay_runner_create(const InlayModel* model, InlayRunner** runner);
/* A runner with the same state as `sibling`, a runner of this model or of another of its signatures. Use all
 * that share state from one thread at a time. */
INLAY_API InlayError* inlay_runner_create_sharing(const InlayModel* model, InlayRunner* sibling,
                                                  InlayRunner** runner);
/* The runner keeps `data`, and reads it in every run until the name is bound again. */
INLAY_API InlayError* inlay_runner_bind_input(InlayRunner* runner, const char* name, int32_t type,
                                              const int64_t* shape, int32_t rank, const void* data,
                                              uint64_t bytes);
/* Likewise, it writes `data`, which must have the shape that the run gives. Outputs need not be bound. */
INLAY_API InlayError* inlay_runner_bind_output(InlayRunner* runner, const char* name, int32_t type,
                                               const int64_t* shape, int32_t rank, void* data,
                                               uint64_t bytes);
/* Binds an input or output to the elements that start `offset` bytes into a dma-buf. */
INLAY_API InlayError* inlay_runner_bind_dma_buf(InlayRunner* runner, const char* name, int32_t type,
                                                const int64_t* shape, int32_t rank, int32_t descriptor,
                                                uint64_t offset);
/* Unless 0, makes a run fail rather than copy anything that is bound. */
INLAY_API InlayError* inlay_runner_forbid_copies(InlayRunner* runner, int32_t forbidden);
/* Leaves a bound input, or an unbound output, on the model's device between runs. */
INLAY_API InlayError* inlay_runner_keep_on_device(InlayRunner* runner, const char* name);
/* Runs and waits. With input shapes that it has seen lately, it allocates nothing. */
INLAY_API InlayError* inlay_runner_run(InlayRunner* runner, const InlayRunOptions* options);
/* An output of the last run. It lasts until the runner is next run, reset, restored or freed. */
INLAY_API InlayError* inlay_runner_output(InlayRunner* runner, uint64_t index, const InlayValue** value);
/* Puts the state back to what the model starts with. */
INLAY_API InlayError* inlay_runner_reset(InlayRunner* runner);
/* Copies out all state, each under the name of its input. */
INLAY_API InlayError* inlay_runner_save(InlayRunner* runner, InlayValues** state);
/* Sets the state that the list names, and leaves the rest. */
INLAY_API InlayError* inlay_runner_restore(InlayRunner* runner, const InlayValues* state);
INLAY_API void inlay_runner_free(InlayRunner* runner);

/* ---- Generation ---- */

/* Makes tokens with a decoder, and keeps its cache. After a failure it is fit to carry on. */
typedef struct InlayGenerator InlayGenerator;

/* For a model that was loaded with `generation.enabled`. `batch` sequences, called rows, advance together.
 * Each holds up to `max_length` tokens, and has room for `capacity` at once; 0 leaves either to Inlay. */
INLAY_API InlayError* inlay_generator_create(const InlayModel* model, uint64_t batch, int64_t max_length,
                                             int64_t capacity, InlayGenerator** generator);
INLAY_API int64_t inlay_generator_max_length(const InlayGenerator* generator);
/* At first 0, 0, 1 and 0, which take the likeliest token. Above 0, `temperature` draws one at random, from
 * the `top_k` likeliest, and of those from the fewest whose probabilities add up to `top_p`. */
INLAY_API InlayError* inlay_generator_set_sampling(InlayGenerator* generator, float temperature,
                                                   int64_t top_k, float top_p, uint64_t seed);
/* The inputs that must be set before the first token, such as an encoder's output. */
INLAY_API uint64_t inlay_generator_input_count(const InlayGenerator* generator);
INLAY_API InlayError* inlay_generator_input(const InlayGenerator* generator, uint64_t index,
                                            const InlayPort** port);
/* Copies one of those, and empties every row. */
INLAY_API InlayError* inlay_generator_set_input(InlayGenerator* generator, const char* name, int32_t type,
                                                const int64_t* shape, int32_t rank, const void* data,
                                                uint64_t bytes);
/* Adds a prompt, or the next turn, to a row: all of it, or nothing. */
INLAY_API InlayError* inlay_generator_append(InlayGenerator* generator, uint64_t row, const int64_t* tokens,
                                             uint64_t count);
/* All that a row holds. It lasts until the row changes. */
INLAY_API InlayError* inlay_generator_tokens(const InlayGenerator* generator, uint64_t row,
                                             const int64_t** tokens, uint64_t* count);
/* Keeps the first `length` tokens of a row. */
INLAY_API InlayError* inlay_generator_rewind(InlayGenerator* generator, uint64_t row, int64_t length);
/* The scores of a row's next token. They last until the next call on the generator. */
INLAY_API InlayError* inlay_generator_logits(InlayGenerator* generator, uint64_t row,
                                             const InlayRunOptions* options, const float** logits,
                                             uint64_t* count);
/* Chooses a row's next token, and appends it. */
INLAY_API InlayError* inlay_generator_next(InlayGenerator* generator, uint64_t row,
                                           const InlayRunOptions* options, int64_t* token);

/* Hears of each new token, on the caller's thread, and gives 0 to end that row. It must leave the generator
 * alone. */
typedef int32_t (*InlayTokenCallback)(void* user_data, uint64_t row, int64_t token);

/* Extends all rows together by up to `count` tokens. A row ends with the first stop token that it makes.
 * `on_token` may be null. */
INLAY_API InlayError* inlay_generator_generate(InlayGenerator* generator, int64_t count,
                                               const int64_t* stop_tokens, uint64_t stop_token_count,
                                               const InlayRunOptions* options, InlayTokenCallback on_token,
                                               void* user_data);
INLAY_API void inlay_generator_free(InlayGenerator* generator);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
