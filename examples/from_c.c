/* Classifies a handwritten digit through the C API: with a runner, then asynchronously. It is plain C99. */

#include <stdio.h>

#include <inlay/inlay.h>

/* Leaves the function with the error of a call that fails. */
#define TRY(call)                 \
  do {                            \
    InlayError* failure = (call); \
    if (failure) return failure;  \
  } while (0)

typedef struct Handles {
  InlayRuntime* runtime;
  InlayModel* model;
  InlayRunner* runner;
  InlayValues* inputs;
  InlayFuture* future;
  InlayValues* outputs;
} Handles;

static const int64_t shape[] = {1, 1, 8, 8};
/* Ink from 0 to 16, in the form of a 7. */
static const float pixels[64] = {
     0,  8, 16, 16, 16, 16, 12,  0,
     0,  2,  4,  4,  6, 16,  8,  0,
     0,  0,  0,  0, 10, 14,  0,  0,
     0,  0,  8, 12, 16, 14,  8,  0,
     0,  0,  8, 16, 14,  6,  2,  0,
     0,  0,  0, 16,  6,  0,  0,  0,
     0,  0,  6, 16,  0,  0,  0,  0,
     0,  0, 10, 10,  0,  0,  0,  0,
};

static void show(const char* how, const InlayValue* output) {
  const float* scores = inlay_value_data(output);
  const int count = (int)(inlay_value_bytes(output) / sizeof *scores);
  int best = 0;
  for (int i = 1; i < count; ++i)
    if (scores[i] > scores[best]) best = i;
  printf("%s: a %d, with %s[%d] = %.4f\n", how, best, inlay_value_name(output), best, scores[best]);
}

static InlayError* classify(const char* path, Handles* own) {
  const InlayPort* input;
  const InlayValue* output;

  TRY(inlay_runtime_create("{\"backends\": [\"cpu\"]}", &own->runtime));
  TRY(inlay_model_load(own->runtime, path, NULL, &own->model));
  TRY(inlay_model_input(own->model, 0, &input));
  const char* name = inlay_port_name(input);

  /* A runner reads the caller's memory in place, in as many runs as you like. */
  TRY(inlay_runner_create(own->model, &own->runner));
  TRY(inlay_runner_bind_input(own->runner, name, INLAY_FLOAT32, shape, 4, pixels, sizeof pixels));
  TRY(inlay_runner_run(own->runner, NULL));
  TRY(inlay_runner_output(own->runner, 0, &output));
  show("With a runner", output);

  TRY(inlay_values_create(&own->inputs));
  TRY(inlay_values_add_view(own->inputs, name, INLAY_FLOAT32, shape, 4, pixels, sizeof pixels));
  TRY(inlay_model_run_async(own->model, own->inputs, NULL, &own->future));
  TRY(inlay_future_get(own->future, &own->outputs));
  TRY(inlay_values_get(own->outputs, 0, &output));
  show("Asynchronously", output);
  return NULL;
}

int main(int argc, char** argv) {
  Handles own = {0};
  InlayError* error = classify(argc > 1 ? argv[1] : "examples/digits.onnx", &own);
  const int status = error ? 1 : 0;
  if (error) fprintf(stderr, "%s\n", inlay_error_text(error));

  /* In any order, and null is fine. */
  inlay_error_free(error);
  inlay_runtime_free(own.runtime);
  inlay_model_free(own.model);
  inlay_runner_free(own.runner);
  inlay_values_free(own.inputs);
  inlay_future_free(own.future);
  inlay_values_free(own.outputs);
  return status;
}
