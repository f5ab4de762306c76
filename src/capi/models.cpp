// Loading a model, and what it tells of itself.

#include "src/capi/handles.hpp"

using namespace inlay;
using namespace inlay::detail::capi;

namespace {

static_assert(static_cast<int>(CacheUse::hit) == INLAY_CACHE_HIT);

Status hand_over(Result<Model> loaded, InlayModel** model) {
  INLAY_TRY(loaded);
  auto names = std::make_shared<std::vector<std::string>>();
  for (const PortInfo& port : loaded->outputs()) names->push_back(port.name);
  *model = new InlayModel{std::move(*loaded), std::move(names)};
  return {};
}

const PortInfo& info_of(const InlayPort* port) { return *reinterpret_cast<const PortInfo*>(port); }

const Quantization* quantization_of(const InlayPort* port) {
  if (port == nullptr) return nullptr;
  const std::optional<Quantization>& quantization = info_of(port).quantization;
  return quantization ? &*quantization : nullptr;
}

/// For a result that the caller may decline.
void offer(const char** place, const char* text) {
  if (place != nullptr) *place = text;
}

}  // namespace

Status detail::capi::get_port(const char* what, std::span<const PortInfo> ports, std::uint64_t index,
                              const InlayPort** port) {
  INLAY_TRY(check_index(what, index, ports.size()));
  *port = reinterpret_cast<const InlayPort*>(&ports[index]);
  return {};
}

InlayError* inlay_model_load(const InlayRuntime* runtime, const char* path, const char* json,
                             InlayModel** model) {
  return call(__func__, {{runtime, "runtime"}, {path, "path"}, result(model, "model")},
              [&] { return hand_over(runtime->runtime.load(std::string(path), json_of(json)), model); });
}

InlayError* inlay_model_load_memory(const InlayRuntime* runtime, const void* data, uint64_t bytes,
                                    const char* json, InlayModel** model) {
  return call(__func__, {{runtime, "runtime"}, {data, bytes, "data"}, result(model, "model")},
              [&]() -> Status {
                INLAY_TRY(check_length("bytes", bytes, 1));
                const std::span contents(static_cast<const std::byte*>(data), bytes);
                return hand_over(runtime->runtime.load(contents, json_of(json)), model);
              });
}

InlayError* inlay_model_load_descriptor(const InlayRuntime* runtime, int32_t descriptor, int64_t offset,
                                        int64_t length, const char* json, InlayModel** model) {
  return call(__func__, {{runtime, "runtime"}, result(model, "model")}, [&] {
    return hand_over(runtime->runtime.load(FileDescriptor{descriptor, offset, length}, json_of(json)), model);
  });
}

InlayError* inlay_model_load_cached(const InlayRuntime* runtime, const char* json, InlayModel** model) {
  return call(__func__, {{runtime, "runtime"}, result(model, "model")},
              [&] { return hand_over(runtime->runtime.load_cached(json_of(json)), model); });
}

InlayError* inlay_model_load_signature(const InlayModel* sibling, const char* name, const char* json,
                                       InlayModel** model) {
  return call(__func__, {{sibling, "sibling"}, {name, "name"}, result(model, "model")},
              [&] { return hand_over(sibling->model.signature(name, json_of(json)), model); });
}

InlayError* inlay_model_save(const InlayModel* model, const char* path, int32_t prepared) {
  return call(__func__, {{model, "model"}, {path, "path"}},
              [&] { return model->model.save(std::string(path), {.prepared = prepared != 0}); });
}

InlayError* inlay_model_unload(const InlayModel* model) {
  return call(__func__, {{model, "model"}}, [&] { return model->model.unload(); });
}

void inlay_model_free(InlayModel* model) { delete model; }

uint64_t inlay_model_input_count(const InlayModel* model) {
  return model != nullptr ? model->model.inputs().size() : 0;
}

uint64_t inlay_model_output_count(const InlayModel* model) {
  return model != nullptr ? model->model.outputs().size() : 0;
}

InlayError* inlay_model_input(const InlayModel* model, uint64_t index, const InlayPort** port) {
  return call(__func__, {{model, "model"}, result(port, "port")},
              [&] { return get_port("input", model->model.inputs(), index, port); });
}

InlayError* inlay_model_output(const InlayModel* model, uint64_t index, const InlayPort** port) {
  return call(__func__, {{model, "model"}, result(port, "port")},
              [&] { return get_port("output", model->model.outputs(), index, port); });
}

const char* inlay_port_name(const InlayPort* port) {
  return port != nullptr ? info_of(port).name.c_str() : "";
}

int32_t inlay_port_type(const InlayPort* port) {
  return port != nullptr ? static_cast<int32_t>(info_of(port).type) : 0;
}

int32_t inlay_port_rank(const InlayPort* port) {
  if (port == nullptr) return 0;
  return info_of(port).shape.has_rank() ? info_of(port).shape.rank() : -1;
}

const int64_t* inlay_port_shape(const InlayPort* port) {
  return port != nullptr ? info_of(port).shape.begin() : nullptr;
}

const char* inlay_port_dimension_name(const InlayPort* port, int32_t axis) {
  if (port == nullptr || axis < 0 || axis >= std::ssize(info_of(port).dimension_names)) return "";
  return info_of(port).dimension_names[axis].c_str();
}

uint64_t inlay_port_scale_count(const InlayPort* port) {
  const Quantization* quantization = quantization_of(port);
  return quantization != nullptr ? quantization->scales.size() : 0;
}

const float* inlay_port_scales(const InlayPort* port) {
  const Quantization* quantization = quantization_of(port);
  return quantization != nullptr ? quantization->scales.data() : nullptr;
}

const int32_t* inlay_port_zero_points(const InlayPort* port) {
  const Quantization* quantization = quantization_of(port);
  return quantization != nullptr ? quantization->zero_points.data() : nullptr;
}

int32_t inlay_port_scale_axis(const InlayPort* port) {
  const Quantization* quantization = quantization_of(port);
  return quantization != nullptr ? quantization->axis : 0;
}

int64_t inlay_port_scale_block(const InlayPort* port) {
  const Quantization* quantization = quantization_of(port);
  return quantization != nullptr ? quantization->block : 0;
}

uint64_t inlay_model_node_count(const InlayModel* model) {
  return model != nullptr ? model->model.info().nodes.size() : 0;
}

InlayError* inlay_model_node(const InlayModel* model, uint64_t index, const char** name, const char** op,
                             const char** backend, const char** reason) {
  for (const char** place : {name, op, backend, reason}) offer(place, nullptr);
  return call(__func__, {{model, "model"}}, [&]() -> Status {
    INLAY_TRY(check_index("node", index, inlay_model_node_count(model)));
    const NodeInfo& node = model->model.info().nodes[index];
    offer(name, node.name.c_str());
    offer(op, node.op.c_str());
    offer(backend, node.backend.c_str());
    offer(reason, node.reason.c_str());
    return {};
  });
}

uint64_t inlay_model_signature_count(const InlayModel* model) {
  return model != nullptr ? model->model.info().signatures.size() : 0;
}

InlayError* inlay_model_signature(const InlayModel* model, uint64_t index, const char** name) {
  return call(__func__, {{model, "model"}, result(name, "name")}, [&]() -> Status {
    INLAY_TRY(check_index("signature", index, inlay_model_signature_count(model)));
    *name = model->model.info().signatures[index].c_str();
    return {};
  });
}

uint64_t inlay_model_metadata_count(const InlayModel* model) {
  return model != nullptr ? model->model.info().metadata.size() : 0;
}

InlayError* inlay_model_metadata(const InlayModel* model, uint64_t index, const char** key,
                                 const char** value) {
  return call(__func__, {{model, "model"}, result(key, "key"), result(value, "value")}, [&]() -> Status {
    INLAY_TRY(check_index("metadata entry", index, inlay_model_metadata_count(model)));
    const auto& entry = model->model.info().metadata[index];
    *key = entry.first.c_str();
    *value = entry.second.c_str();
    return {};
  });
}

uint64_t inlay_model_extra_file_count(const InlayModel* model) {
  return model != nullptr ? model->model.info().extra_files.size() : 0;
}

InlayError* inlay_model_extra_file(const InlayModel* model, uint64_t index, const char** name,
                                   const void** data, uint64_t* bytes) {
  return call(__func__,
              {{model, "model"}, result(name, "name"), result(data, "data"), result(bytes, "bytes")},
              [&]() -> Status {
                INLAY_TRY(check_index("extra file", index, inlay_model_extra_file_count(model)));
                const auto& file = model->model.info().extra_files[index];
                *name = file.first.c_str();
                *data = file.second.bytes.data();
                *bytes = file.second.bytes.size();
                return {};
              });
}

int32_t inlay_model_cache_use(const InlayModel* model) {
  return model != nullptr ? static_cast<int32_t>(model->model.info().cache) : 0;
}

const char* inlay_model_cache_reason(const InlayModel* model) {
  return model != nullptr ? model->model.info().cache_reason.c_str() : "";
}
