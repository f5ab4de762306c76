// A back end in a shared library, which needs only <inlay/plugin.h>. It compiles float Add, Mul, Relu and
// MatMul of fixed sizes to a list of instructions over one block of memory.
//
//     c++ -std=c++20 -shared -fPIC -Iinclude tiny_plugin.cpp -o libtiny_plugin.so

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

#include <inlay/plugin.h>

namespace {

enum class Code : std::uint8_t { read, write, add, mul, relu, matmul, wide_matmul, none };

/// A range of the memory, in floats.
struct Slot {
  std::size_t at = 0;
  std::size_t count = 0;
};

struct Instruction {
  Code code = Code::none;
  Slot y, a, b;
  std::size_t number = 0;  ///< Which argument to read or write, or the depth of a product.
  bool transposed = false;
};

/// The blob is the count of instructions, the instructions, and then the memory with the weights in place.
struct Program {
  std::vector<Instruction> instructions;
  std::vector<float> memory;
};

Code code_of(std::string_view op) {
  return op == "Add"      ? Code::add
         : op == "Mul"    ? Code::mul
         : op == "Relu"   ? Code::relu
         : op == "MatMul" ? Code::matmul
                          : Code::none;
}

std::size_t count_of(const InlayTensor& tensor) {
  std::size_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= tensor.shape[axis];
  return count;
}

/// Whether `x` repeats as a whole to fill `y`.
bool tiles(const InlayTensor& x, const InlayTensor& y) {
  const std::int64_t* first =
      std::find_if(x.shape, x.shape + x.rank, [](std::int64_t size) { return size != 1; });
  return std::equal(first, x.shape + x.rank, y.shape + y.rank - (x.shape + x.rank - first));
}

bool has_spec(const InlayCall& call, std::string_view key, std::string_view value) {
  for (std::size_t i = 0; i < call.spec_count; ++i) {
    if (call.spec_keys[i] == key) return call.spec_values[i] == value;
  }
  return false;
}

bool has_flag(const InlayNode& node, std::string_view name) {
  return std::any_of(
      node.attributes, node.attributes + node.attribute_count,
      [&](const InlayAttribute* flag) { return flag->name == name && flag->integers[0] != 0; });
}

int supports(InlayCall* call, const InlayNode* node) {
  const Code code = code_of(node->op);
  if (code == Code::none) return call->fail(call, "only Add, Mul, Relu and MatMul");
  for (std::size_t i = 0; i <= node->input_count; ++i) {
    const InlayTensor* x = i < node->input_count ? node->inputs[i] : node->outputs[0];
    if (x == nullptr || x->type != INLAY_FLOAT32) return call->fail(call, "only float32");
    if (x->rank < 0 || std::any_of(x->shape, x->shape + x->rank, [](std::int64_t size) { return size <= 0; }))
      return call->fail(call, "only fixed sizes");
    if (code != Code::matmul && !tiles(*x, *node->outputs[0]))
      return call->fail(call, "only leading axes broadcast");
  }
  return code != Code::matmul || node->inputs[1]->rank == 2 ? 0
                                                            : call->fail(call, "only one matrix of weights");
}

int compile(InlayCall* call, const InlayRegion* region) try {
  Program program;
  std::vector<Slot> slots;
  for (std::size_t id = 0; id < region->tensor_count; ++id) {
    const InlayTensor& tensor = *region->tensors[id];
    const Slot slot = slots.emplace_back(Slot{program.memory.size(), count_of(tensor)});
    program.memory.resize(slot.at + slot.count);
    if (tensor.data != nullptr)
      std::memcpy(&program.memory[slot.at], tensor.data, slot.count * sizeof(float));
  }
  std::vector<Instruction>& list = program.instructions;
  for (std::size_t i = 0; i < region->input_count; ++i)
    list.push_back({Code::read, slots[region->inputs[i]->id], {}, {}, i});
  for (std::size_t i = 0; i < region->node_count; ++i) {
    const InlayNode& node = *region->nodes[i];
    const InlayTensor& last = *node.inputs[node.input_count - 1];
    list.push_back({code_of(node.op), slots[node.outputs[0]->id], slots[node.inputs[0]->id], slots[last.id]});
    if (list.back().code != Code::matmul) continue;
    list.back().transposed = has_flag(node, "transpose_b");
    list.back().number = last.shape[list.back().transposed ? 1 : 0];
    if (has_spec(*call, "sums", "double")) list.back().code = Code::wide_matmul;
  }
  for (std::size_t i = 0; i < region->output_count; ++i)
    list.push_back({Code::write, slots[region->outputs[i]->id], {}, {}, i});
  const std::size_t length = list.size();
  return call->write(call, &length, sizeof length) |
         call->write(call, list.data(), length * sizeof(Instruction)) |
         call->write(call, program.memory.data(), program.memory.size() * sizeof(float));
} catch (const std::exception& error) {
  return call->fail(call, error.what());
}

int initialize(InlayCall* call, const void* blob, std::size_t size, void** handle) try {
  const char* bytes = static_cast<const char*>(blob);
  std::size_t length = 0;
  if (size >= sizeof length) std::memcpy(&length, bytes, sizeof length);
  if (length == 0 || length > (size - sizeof length) / sizeof(Instruction))
    return call->fail(call, "the blob is cut short");
  const std::size_t memory_at = sizeof length + length * sizeof(Instruction);
  auto program = std::make_unique<Program>();
  program->instructions.resize(length);
  program->memory.resize((size - memory_at) / sizeof(float));
  std::memcpy(program->instructions.data(), bytes + sizeof length, length * sizeof(Instruction));
  std::memcpy(program->memory.data(), bytes + memory_at, program->memory.size() * sizeof(float));
  *handle = program.release();
  return 0;
} catch (const std::exception& error) {
  return call->fail(call, error.what());
}

template <class Sum>
float dot(const float* a, const float* b, const Instruction& product, std::size_t index) {
  const std::size_t depth = product.number;
  const std::size_t columns = product.b.count / depth;
  const float* row = a + index / columns * depth;
  const float* column = b + index % columns * (product.transposed ? depth : 1);
  Sum sum = 0;
  for (std::size_t k = 0; k < depth; ++k) sum += Sum{row[k]} * column[product.transposed ? k : k * columns];
  return static_cast<float>(sum);
}

int execute(InlayCall* /*call*/, void* handle, const InlayTensor* const* inputs, std::size_t /*input_count*/,
            const InlayTensor* const* outputs, std::size_t /*output_count*/) {
  Program& program = *static_cast<Program*>(handle);
  for (const Instruction& step : program.instructions) {
    float* y = &program.memory[step.y.at];
    const float* a = &program.memory[step.a.at];
    const float* b = &program.memory[step.b.at];
    for (std::size_t i = 0; i < step.y.count; ++i) {
      switch (step.code) {
        case Code::read: y[i] = static_cast<const float*>(inputs[step.number]->data)[i]; break;
        case Code::write: static_cast<float*>(outputs[step.number]->data)[i] = y[i]; break;
        case Code::add: y[i] = a[i % step.a.count] + b[i % step.b.count]; break;
        case Code::mul: y[i] = a[i % step.a.count] * b[i % step.b.count]; break;
        case Code::relu: y[i] = std::max(a[i], 0.0F); break;
        case Code::matmul: y[i] = dot<float>(a, b, step, i); break;
        case Code::wide_matmul: y[i] = dot<double>(a, b, step, i); break;
        case Code::none: break;
      }
    }
  }
  return 0;
}

void destroy(void* handle) { delete static_cast<Program*>(handle); }

const char* check_option(const char* /*key*/, const char* value) {
  return value == std::string_view("float") || value == std::string_view("double") ? nullptr
                                                                                   : "'float' or 'double'";
}

}  // namespace

const InlayPlugin* inlay_plugin() {
  static constexpr const char* option_keys[] = {"sums", nullptr};
  static constexpr InlayPlugin plugin{.abi_version = INLAY_PLUGIN_ABI_VERSION,
                                      .struct_size = sizeof(InlayPlugin),
                                      .id = "tiny",
                                      .supports = supports,
                                      .compile = compile,
                                      .initialize = initialize,
                                      .execute = execute,
                                      .destroy = destroy,
                                      .version = "1",
                                      .device_name = "a small interpreter",
                                      .option_keys = option_keys,
                                      .check_option = check_option};
  return &plugin;
}
