#ifndef INLAY_PLUGIN_H
#define INLAY_PLUGIN_H

/* A back end in a shared library, in C99. The library defines inlay_plugin(), and links nothing of Inlay's.
 *
 * Within one INLAY_PLUGIN_ABI_VERSION, structs only grow at their end. Each carries its `struct_size`, and
 * lists of them are lists of pointers, so either side may be the newer. What Inlay passes to a function lasts
 * only for that call. */

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */

#include <stddef.h>
#include <stdint.h>

#include "inlay.h" /* For InlayType. */

#ifdef __cplusplus
extern "C" {
#endif

#define INLAY_PLUGIN_ABI_VERSION 1

/* Dense and row-major. */
typedef struct InlayTensor {
  size_t struct_size;
  int32_t id;   /* In `compile`: numbers the tensors of the region, from 0. */
  int32_t type; /* An InlayType. */
  /* Before `execute`, the rank and any size may be negative, for unknown. */
  int32_t rank;
  const int64_t* shape;
  /* Before `execute`, null unless it is a constant. Only the outputs of `execute` may be written. */
  void* data;
  /* Before `execute`: 0 unless it is quantised, as real = (stored - zero point) * scale. More than one scale
   * lie along `axis`, one for each `block` indices if that is not 0. */
  size_t scale_count;
  const float* scales;
  const int32_t* zero_points;
  int32_t axis;
  int64_t block;
} InlayTensor;

/* A single value is a list of one. Integers are in both lists of numbers. */
typedef struct InlayAttribute {
  size_t struct_size;
  const char* name;
  size_t integer_count;
  const int64_t* integers;
  size_t real_count;
  const double* reals;
  size_t text_count;
  const char* const* texts;
} InlayAttribute;

typedef struct InlayNode {
  size_t struct_size;
  const char* name;
  /* As `inlay inspect` shows it: "Add", "MatMul", "Relu". Only a quantised node has fused parts, as in
   * "Conv+Relu". A custom operator is "domain::name". */
  const char* op;
  size_t input_count;
  const InlayTensor* const* inputs; /* Null where an optional one is absent. */
  size_t output_count;
  const InlayTensor* const* outputs;
  /* The fields of the operator's struct in <inlay/ops/...>, under the names that its `fields` gives. */
  size_t attribute_count;
  const InlayAttribute* const* attributes;
} InlayNode;

/* Nodes in an order in which they can run. Constants are not among `inputs`. */
typedef struct InlayRegion {
  size_t struct_size;
  size_t tensor_count;
  const InlayTensor* const* tensors; /* By id. */
  size_t node_count;
  const InlayNode* const* nodes;
  size_t input_count;
  const InlayTensor* const* inputs;
  size_t output_count;
  const InlayTensor* const* outputs;
} InlayRegion;

/* Inlay's side of one call. */
typedef struct InlayCall {
  size_t struct_size;
  /* The compile specs: the options under the plug-in's id as text, and always `precision` and `fast_math`. */
  size_t spec_count;
  const char* const* spec_keys;
  const char* const* spec_values;
  /* Copies the reason why the function fails. It gives 1, so `return call->fail(call, "...")` does both. */
  int (*fail)(struct InlayCall* call, const char* reason);
  /* For `compile`: appends to the blob. Gives 0, or 1 if memory has run out. */
  int (*write)(struct InlayCall* call, const void* bytes, size_t size);
} InlayCall;

/* Functions give 0 for success, are called from any thread, and must not throw. */
typedef struct InlayPlugin {
  uint32_t abi_version; /* INLAY_PLUGIN_ABI_VERSION. First in every version. */
  size_t struct_size;   /* sizeof(InlayPlugin) */
  const char* id;       /* The name in `backends`, and the key of its options. */

  /* Fails, with the reason, for a node that it does not take. A yes holds whatever unknown sizes become. */
  int (*supports)(InlayCall* call, const InlayNode* node);
  /* Writes a blob that holds all that `initialize` will need, weights included. */
  int (*compile)(InlayCall* call, const InlayRegion* region);
  /* The blob may come from another process, is not aligned, and is freed afterwards. */
  int (*initialize)(InlayCall* call, const void* blob, size_t size, void** handle);
  /* Host memory, in the order of the region's inputs and outputs. Calls on one handle never overlap. */
  int (*execute)(InlayCall* call, void* handle, const InlayTensor* const* inputs, size_t input_count,
                 const InlayTensor* const* outputs, size_t output_count);
  void (*destroy)(void* handle);

  /* The rest may be null or 0. */

  /* Names all that a blob depends on besides its region and specs. Without one, no blob is kept. */
  const char* version;
  const char* device_name;
  /* Fails, with the reason, if the device is absent; models then fall back. */
  int (*available)(InlayCall* call);
  /* The keys of its options, ending in a null. Any other is refused. */
  const char* const* option_keys;
  /* Null for a good value, or else what it must be, such as "a number from 1 to 4". */
  const char* (*check_option)(const char* key, const char* value);
  /* Bit i is set if it takes the InlayType i. With 0, Inlay finds out by asking `supports`. */
  uint32_t types;
} InlayPlugin;

#if defined(_WIN32)
#define INLAY_PLUGIN_EXPORT __declspec(dllexport)
#elif defined(__GNUC__)
#define INLAY_PLUGIN_EXPORT __attribute__((visibility("default")))
#else
#define INLAY_PLUGIN_EXPORT
#endif

/* The result stays valid while the library is loaded. */
INLAY_PLUGIN_EXPORT const InlayPlugin* inlay_plugin(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
