#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/api/future.hpp>
#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/api/runner.hpp>
#include <inlay/detail/support/other_path.hpp>
#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/result.hpp>

namespace inlay {

class Model;

namespace detail {
class ModelState;
Model model_of(std::shared_ptr<ModelState> state);
}  // namespace detail

struct NamedInput {
  std::string name;
  AnyView tensor;
};

/// Files by name. In braces, the contents of each may be bytes or text.
class ExtraFileList : public std::vector<std::pair<std::string, std::vector<std::byte>>> {
 public:
  struct Entry : value_type {
    using value_type::pair;
    Entry(const value_type& file) : value_type(file) {}
    template <std::same_as<std::vector<std::uint8_t>> Bytes>
    Entry(std::string name, const Bytes& contents)
        : Entry(std::move(name), std::string(contents.begin(), contents.end())) {}
    template <std::convertible_to<std::string_view> Text>
    Entry(std::string name, const Text& contents) : value_type(std::move(name), {}) {
      for (const char letter : std::string_view(contents)) second.push_back(static_cast<std::byte>(letter));
    }
  };

  ExtraFileList() = default;
  ExtraFileList(std::initializer_list<Entry> files) : vector(files.begin(), files.end()) {}
  template <std::same_as<vector> Files>
  ExtraFileList(Files files) : vector(std::move(files)) {}

  void push_back(Entry file) { vector::push_back(std::move(file)); }
  template <class... Arguments>
  reference emplace_back(Arguments&&... arguments) {
    push_back(Entry(std::forward<Arguments>(arguments)...));
    return back();
  }
};

/// What Model::save writes besides the portable graph and the model's metadata.
struct SaveOptions {
  /// Adds what the back ends prepare under the model's options: packed weights, programs, compiled regions.
  bool prepared = true;
  /// Labels and the like, by name. They join the model's own extra files, and replace those of one name.
  ExtraFileList extra_files;
};

/// A loaded model. It is immutable: share it, or its copies, between threads. It keeps its runtime alive.
class Model {
 public:
  const ModelInfo& info() const;
  const std::vector<PortInfo>& inputs() const { return info().inputs; }
  const std::vector<PortInfo>& outputs() const { return info().outputs; }

  /// Runs once from the model's initial state. The outputs are in the order of outputs().
  Result<std::vector<AnyTensor>> run(const std::vector<NamedInput>& inputs,
                                     const RunOptions& options = {}) const;

  /// The same on one of the runtime's `async.threads`. The inputs are copied before it returns, and the run
  /// keeps the model alive. It fails at once, with `limit_exceeded`, if the queue is full.
  Result<Future> run_async(const std::vector<NamedInput>& inputs, const RunOptions& options = {}) const;
  /// With success, `callback` will be called once, on one of those threads or inside unload().
  template <class = void>  // So that `{}` means the options above.
  Status run_async(const std::vector<NamedInput>& inputs, RunCallback callback,
                   const RunOptions& options = {}) const {
    return run_then(inputs, std::move(callback), options);
  }

  Result<Runner> runner() const;
  /// A runner that works on the same state as `sibling`, wherever the names agree. That is a runner of this
  /// model, or of another of its signatures. Use all runners that share state from one thread at a time.
  Result<Runner> runner(Runner& sibling) const;

  /// Loads another signature of a TFLite file, sharing the weights that the two have in common. It has this
  /// model's options, without `shapes`, `state`, `taps` and `cache.fd`, and with `json_options` laid over
  /// them.
  Result<Model> signature(std::string_view name, std::string_view json_options = {}) const;

  /// For all copies: refuses new runs, waits for those in flight, cancels those that wait, and frees what no
  /// runner holds. info() stays valid. If a back end refuses, the model and its queue carry on.
  Status unload() const;

  /// Writes a `.inlay` file. It appears whole or not at all.
  Status save(const std::string& path, const SaveOptions& options = {}) const;
  template <detail::OtherPath Path>
  Status save(const Path& path, const SaveOptions& options = {}) const {
    return save(detail::path_text(path), options);
  }

 private:
  friend class Runtime;
  friend Model detail::model_of(std::shared_ptr<detail::ModelState> state);
  explicit Model(std::shared_ptr<detail::ModelState> state) : state_(std::move(state)) {}
  Status run_then(const std::vector<NamedInput>& inputs, RunCallback callback,
                  const RunOptions& options) const;

  std::shared_ptr<detail::ModelState> state_;
};

}  // namespace inlay
