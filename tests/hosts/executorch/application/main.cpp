// Runs a .pte file on one row of eight numbers, with an option for this load alone.

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/backend_options_map.h>
#include <executorch/runtime/backend/interface.h>

#include <cstdio>

using namespace executorch::extension;
using namespace executorch::runtime;

int main(int /*argc*/, char** argv) {
  BackendOptions<2> options;
  options.set_option("backends", "reference,cpu");
  options.set_option("cpu.threads", 1);
  LoadBackendOptionsMap by_backend;
  by_backend.set_options("InlayBackend", options.view());

  Module module(argv[1]);
  if (module.load(by_backend) != Error::Ok) return 1;
  float row[] = {0, 1, 2, 3, 4, 5, 6, 7};
  const auto outputs = module.forward(from_blob(row, {1, 8}));
  if (!outputs.ok()) return 1;

  BackendOptions<1> asked;
  asked.set_option("last_backends", "");
  const char* backends = nullptr;
  if (get_option("InlayBackend", asked.view()) != Error::Ok) return 1;
  asked.get_option("last_backends", backends);
  std::printf("%s", backends);
  const auto& result = outputs->front().toTensor();
  for (int i = 0; i < result.numel(); ++i) std::printf(" %.9g", result.const_data_ptr<float>()[i]);
}
