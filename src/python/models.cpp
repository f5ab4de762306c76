#include <nanobind/stl/string.h>
#include <inlay/detail/api/runtime.hpp>

#include "src/python/arrays.hpp"

namespace inlay::python {
namespace {

/// Keeps the steps of the runs that it watches.
class Recorder : public StepObserver {
 public:
  void on_step(const StepReport& report) override {
    steps_.push_back({std::string(report.name), std::string(report.op), std::string(report.backend),
                      std::string(report.algorithm), report.start_seconds, report.seconds, report.operations,
                      report.bytes});
  }

  nb::list steps() const {
    nb::list list;
    for (const Step& step : steps_) {
      list.append(nb::make_tuple(to_text(step.name), to_text(step.op), to_text(step.backend),
                                 to_text(step.algorithm), step.start, step.seconds, step.operations,
                                 step.bytes));
    }
    return list;
  }

 private:
  struct Step {
    std::string name, op, backend, algorithm;
    double start, seconds, operations, bytes;
  };

  std::vector<Step> steps_;
};

std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

std::span<const std::byte> bytes_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

nb::dict dict_of(const Metadata& entries) {
  nb::dict dict;
  for (const auto& [key, value] : entries) dict[to_text(key)] = to_text(value);
  return dict;
}

nb::list run(const Model& model, nb::handle inputs, nb::handle timeout, StepObserver* observer) {
  const ModelInfo& info = model.info();
  std::vector<NamedInput> named;
  std::vector<nb::object> arrays;
  named.reserve(info.inputs.size());
  arrays.reserve(info.inputs.size());
  for_each_input(inputs, info.inputs, [&](std::string name, nb::handle value) {
    Borrowed given = borrow(name, value, Copy::if_needed, info.inputs, info.defaults);
    named.push_back({std::move(name), given.view});
    arrays.push_back(std::move(given.array));
  });
  const RunOptions options = run_options(timeout, observer);
  nb::list results;
  for (AnyTensor& output : call_for([&] { return model.run(named, options); }))
    results.append(to_array(std::move(output)));
  return results;
}

void save(const Model& model, const nb::bytes& path, bool prepared, const nb::dict& extra_files) {
  SaveOptions options{.prepared = prepared};
  for (const auto [name, file] : extra_files) {
    const std::span<const std::byte> bytes = bytes_of(nb::cast<nb::bytes>(file));
    options.extra_files.emplace_back(from_text(name), std::vector(bytes.begin(), bytes.end()));
  }
  call([&, file = path_of(path)] { return model.save(file, options); });
}

/// The fields of the package's `ModelInfo`.
nb::dict info_of(const Model& model) {
  const ModelInfo& info = model.info();
  nb::list signatures;
  for (const std::string& name : info.signatures) signatures.append(to_text(name));
  nb::list nodes;
  for (const NodeInfo& node : info.nodes)
    nodes.append(
        nb::make_tuple(to_text(node.name), to_text(node.op), to_text(node.backend), to_text(node.reason)));
  constexpr const char* cache_uses[] = {"off", "miss", "hit"};
  const MemoryNeeds& memory = info.memory;
  nb::dict fields;
  fields["name"] = to_text(info.name);
  fields["format"] = to_text(info.format);
  fields["signature"] = to_text(info.signature);
  fields["signatures"] = signatures;
  fields["metadata"] = dict_of(info.metadata);
  fields["inputs"] = describe(info.inputs);
  fields["outputs"] = describe(info.outputs);
  fields["defaults"] = describe(info.defaults);
  fields["nodes"] = nodes;
  fields["backend_choice"] = to_text(info.backend_choice);
  fields["memory"] = nb::make_tuple(memory.weight_bytes, memory.arena_bytes, memory.scratch_bytes);
  fields["cache"] = cache_uses[static_cast<int>(info.cache)];
  fields["cache_reason"] = to_text(info.cache_reason);
  fields["precompiled"] = info.precompiled;
  return fields;
}

nb::dict extra_files_of(const Model& model) {
  nb::dict files;
  for (const auto& [name, file] : model.info().extra_files)
    files[to_text(name)] = nb::bytes(file.bytes.data(), file.bytes.size());
  return files;
}

Runtime create_runtime(const std::string& json) {
  return call_for([&]() -> Result<Runtime> {
    INLAY_ASSIGN(const Options options, Options{.log = queue_log_line}.with(json));
    return Runtime::create(options);
  });
}

template <class Source>
Model load(const Runtime& runtime, const Source& source, const std::string& json, bool generation) {
  return call_for([&]() -> Result<Model> {
    INLAY_ASSIGN(Options options, runtime.options().with(json));
    options.generation |= generation;
    return runtime.load(source, options);
  });
}

nb::list devices_of(const Runtime& runtime) {
  nb::list list;
  for (const DeviceInfo& device :
       call_for([&] { return Result<std::vector<DeviceInfo>>(runtime.devices()); })) {
    list.append(nb::make_tuple(to_text(device.backend), to_text(device.name), device.available,
                               to_text(device.reason), dict_of(device.properties)));
  }
  return list;
}

}  // namespace

nb::class_<Model> bind_models(nb::module_& module) {
  const auto optional = nb::arg().none();
  const nb::class_<StepObserver> observers(module, "StepObserver");
  nb::class_<Recorder, StepObserver>(module, "Recorder").def(nb::init<>()).def("steps", &Recorder::steps);
  nb::class_<Model> models(module, "Model");
  models.def("run", run, optional, optional, optional)
      .def("info", info_of)
      .def("extra_files", extra_files_of)
      .def("save", save)
      .def("signature",
           [](const Model& model, nb::handle name, const std::string& json) {
             return call_for([&, key = from_text(name)] { return model.signature(key, json); });
           })
      .def("unload", [](const Model& model) { call([&] { return model.unload(); }); });
  nb::class_<Runtime>(module, "Runtime")
      .def_static("create", create_runtime)
      .def("load_file", [](const Runtime& runtime, const nb::bytes& path, const std::string& json,
                           bool generation) { return load(runtime, path_of(path), json, generation); })
      .def("load_bytes", [](const Runtime& runtime, const nb::bytes& bytes, const std::string& json,
                            bool generation) { return load(runtime, bytes_of(bytes), json, generation); })
      .def("devices", devices_of);
  return models;
}

}  // namespace inlay::python
