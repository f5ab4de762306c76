#include "src/backends/opencl/driver/stored_programs.hpp"

#include <utility>

#include <inlay/detail/support/guarded.hpp>

namespace inlay::detail::opencl {
namespace {

thread_local StoredPrograms* model_at_work = nullptr;

std::string program_item(const std::string& key) { return text(Store::code_prefix, "program ", key); }
std::string machine_code_item(const std::string& key) { return text(Store::code_prefix, "assembled ", key); }
std::string trial_item(const std::string& name) { return text(Store::code_prefix, "passed ", name); }

}  // namespace

StoredPrograms::Work::Work(StoredPrograms* model) : outer_(std::exchange(model_at_work, model)) {}
StoredPrograms::Work::~Work() { model_at_work = outer_; }
StoredPrograms* StoredPrograms::at_work() { return model_at_work; }

StoredPrograms::~StoredPrograms() { keep_new(); }

std::vector<std::string> StoredPrograms::binaries(const std::string& key) {
  // Copies, since drivers whose binary is text look for a zero at its end.
  std::vector<std::string> copies;
  for (const std::string& item : {machine_code_item(key), program_item(key)}) {
    if (const std::optional<SharedBytes> found = store_.find(item))
      copies.emplace_back(reinterpret_cast<const char*>(found->bytes.data()), found->bytes.size());
  }
  return copies;
}

void StoredPrograms::refused(const std::string& key) {
  const std::lock_guard lock(mutex_);
  refused_.insert(key);
}

void StoredPrograms::used(const std::string& key, const Program& program) {
  const std::lock_guard lock(mutex_);
  if (!seen_.insert(key).second || (!refused_.contains(key) && store_.find(program_item(key)))) return;
  unstored_[key] = program;
  has_unstored_ = true;
}

void StoredPrograms::keep_new() {
  if (!has_unstored_) return;
  (void)guarded([&] {
    std::map<std::string, Program> programs;
    {
      const std::lock_guard lock(mutex_);
      programs.swap(unstored_);
      has_unstored_ = false;
    }
    const std::unique_ptr<Assembler> assembler =
        device_.open_assembler && !programs.empty() ? device_.open_assembler() : nullptr;
    for (const auto& [key, program] : programs) {
      const Result<std::string> binary = programs_.binary_of(program);
      if (!binary || binary->empty()) continue;
      store_.keep(program_item(key), std::as_bytes(std::span(*binary)));
      if (const auto code = assembler ? assembler->assemble(*binary) : std::nullopt)
        store_.keep(machine_code_item(key), std::as_bytes(std::span(*code)));
    }
    return Status();
  });
}

bool StoredPrograms::has_passed(const std::string& trial) {
  return store_.find(trial_item(trial)).has_value();
}

void StoredPrograms::passed(const std::string& trial) { store_.keep(trial_item(trial), {}); }

}  // namespace inlay::detail::opencl
