/* A plug-in in C that runs Neg. test_plugins.py builds it with a CHANGE that makes it odd or wrong. */

#include <stdlib.h>
#include <string.h>

#include <inlay/plugin.h>

static int supports(InlayCall* call, const InlayNode* node) {
  return strcmp(node->op, "Neg") == 0 && node->inputs[0]->type == INLAY_FLOAT32
             ? 0
             : call->fail(call, "only Neg");
}

static int compile(InlayCall* call, const InlayRegion* region) {
  float factor = region->node_count % 2 == 0 ? 1.0F : -1.0F;
  for (size_t i = 0; i < call->spec_count; ++i) {
    if (strcmp(call->spec_keys[i], "gain") == 0) factor *= (float)atoi(call->spec_values[i]);
  }
  return call->write(call, &factor, sizeof factor);
}

static int initialize(InlayCall* call, const void* blob, size_t size, void** handle) {
  *handle = malloc(size);
  if (*handle == NULL) return call->fail(call, "out of memory");
  memcpy(*handle, blob, size);
  return 0;
}

static int execute(InlayCall* call, void* handle, const InlayTensor* const* inputs, size_t input_count,
                   const InlayTensor* const* outputs, size_t output_count) {
  int64_t count = 1;
  if (input_count != 1 || output_count != 1) return call->fail(call, "only one chain");
  for (int axis = 0; axis < inputs[0]->rank; ++axis) count *= inputs[0]->shape[axis];
  if (count == 13) return 7;
  for (int64_t i = 0; i < count; ++i)
    ((float*)outputs[0]->data)[i] = *(float*)handle * ((const float*)inputs[0]->data)[i];
  return 0;
}

int unplugged(InlayCall* call) { return call->fail(call, "unplugged"); }
int must_not_compile(InlayCall* call, const InlayRegion* region) {
  (void)region;
  return call->fail(call, "compiled again");
}

const InlayPlugin* inlay_plugin(void) {
  static const char* const keys[] = {"gain", NULL};
  static struct {
    InlayPlugin known;
    void* newer;
  } whole;
  InlayPlugin* plugin = &whole.known;
  *plugin = (InlayPlugin){.abi_version = INLAY_PLUGIN_ABI_VERSION,
                          .struct_size = sizeof(InlayPlugin),
                          .id = "negate",
                          .supports = supports,
                          .compile = compile,
                          .initialize = initialize,
                          .execute = execute,
                          .destroy = free,
                          .version = "1",
                          .option_keys = keys};
  CHANGE;
  return plugin;
}
