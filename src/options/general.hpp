#pragma once

#include "src/options/readers.hpp"

namespace inlay::detail::options {

enum Bearing : bool { only_runs = false, prepares = true };

inline std::string identity(const std::string& value) { return value; }
inline std::string identity(const std::vector<std::string>& value) { return joined(value); }
template <class Number>
  requires std::is_scalar_v<Number>
std::string identity(Number value) {
  return text(static_cast<std::int64_t>(value));
}

inline std::string schema_of(bool usual) {
  return text(R"({"type": "boolean", "default": )", usual ? "true}" : "false}");
}
inline std::string schema_of(Precision /*usual*/) {
  return R"({"enum": ["fp32", "fp16", "bf16"], "default": "fp32"})";
}
inline std::string schema_of(Trust /*usual*/) { return R"({"type": "boolean"})"; }
inline std::string schema_of(const std::string& /*usual*/) { return R"({"type": "string"})"; }
inline std::string schema_of(const std::vector<std::string>& /*usual*/) {
  return R"({"type": "array", "items": {"type": "string"}})";
}

template <auto Field, Bearing bearing>
constexpr GeneralOption with_bearing(GeneralOption option) {
  if constexpr (bearing == prepares)
    option.identity = [](const Options& options) { return identity(options.*Field); };
  return option;
}

/// An option whose field's type says what it takes.
template <auto Field, Bearing bearing = only_runs>
constexpr GeneralOption plain(std::string_view name, std::string_view meaning) {
  return with_bearing<Field, bearing>({name,
                                       [](const std::string& key, const Json& value, Options& options) {
                                         return read(key, value, options.*Field);
                                       },
                                       [] { return schema_of(Options().*Field); }, meaning});
}

template <auto Field, std::uint64_t least, std::uint64_t most, Bearing bearing = only_runs>
constexpr GeneralOption whole(std::string_view name, std::string_view meaning) {
  const auto read_it = [](const std::string& key, const Json& value, Options& options) {
    std::uint64_t number = 0;
    INLAY_TRY(read_whole(key, value, number, least, most));
    options.*Field = number;
    return Status();
  };
  const auto schema = [] {
    std::string keywords =
        text(R"({"type": "integer", "minimum": )", least, R"(, "maximum": )", std::to_string(most));
    const std::optional<std::int64_t> usual = Options().*Field;
    return usual.value_or(-1) < 0 ? keywords + '}'
                                  : text(keywords, R"(, "default": )", usual.value_or(0), '}');
  };
  return with_bearing<Field, bearing>({name, read_it, schema, meaning});
}

inline constexpr std::uint64_t most_bytes = std::uint64_t{1} << 63;

inline constexpr GeneralOption declared[] = {
    with_bearing<&Options::backends, prepares>(
        {"backends", read_backends,
         []() -> std::string {
           return R"({"default": ["cpu"], "anyOf": [{"enum": ["auto", ["auto"]]}, {"type": "array", "minItems": 1,
               "items": {"type": "string", "not": {"const": "auto"}, "examples": ["cpu", "opencl", "reference"]}}]})";
         },
         "The back ends in order of preference, among `cpu`, `opencl`, `reference` and those that you add; "
         "or `\"auto\"`, to measure."}),
    plain<&Options::fallback, prepares>("fallback",
                                        "Whether `cpu`, then `reference`, take what the listed back ends "
                                        "leave. If not, that is an error which lists the nodes."),
    plain<&Options::precision, prepares>(
        "precision",
        "`\"fp16\"` lets a back end store and multiply in half precision, and `\"bf16\"` in bfloat16. Sums, "
        "statistics and values that need the range stay fp32. Where the hardware has no such unit, the "
        "nearest wider format serves."),
    plain<&Options::fast_math, prepares>("fast_math", "Allows TF32 products."),
    {"shapes", read_shapes,
     []() -> std::string {
       return R"({"type": "object", "additionalProperties": {"$ref": "#/definitions/shape"}})";
     },
     "Input shapes to plan at load, by input name. Other shapes still run. A shape that a TFLite input does "
     "not allow resizes it."},
    {"state", read_state,
     []() -> std::string {
       return R"({"type": "object", "additionalProperties": {"$ref": "#/definitions/state"}})";
     },
     "By input name, the output that a runner feeds to that input at its next run."},
    plain<&Options::generation, prepares>(
        "generation.enabled",
        "Prepares a decoder for `inlay::Generator`, in place of `Model::run`. `Generator::load` sets it."),
    with_bearing<&Options::cache_precision, prepares>(
        {"generation.cache_precision", read_cache_precision,
         []() -> std::string { return R"({"enum": ["fp32", "fp16"], "default": "fp32"})"; },
         "`\"fp16\"` halves the keys and values that a generator keeps, if the model's own are fp32."}),
    plain<&Options::plugins>("plugins", "Paths of shared libraries that hold back ends."),
    plain<&Options::signature, prepares>("signature",
                                         "Which signature of a TFLite model to load; by default the first."),
    plain<&Options::rewrite, prepares>("rewrite", "`false` runs the graph as imported, for finding faults."),
    whole<&Options::seed, 0, std::uint64_t{1} << 53>(
        "seed", "Makes random operators that have no seed of their own repeat their numbers."),
    plain<&Options::trust_prepared>(
        "trust_prepared",
        "`true` runs the GPU programs in a `.inlay` file, which may be machine code. `false` ignores all its "
        "prepared sections, and no load can undo a runtime's `false`. Unset, the programs are built again "
        "and the rest is used."),
    plain<&Options::map_files>("map_files",
                               "`true` maps the model's files instead of reading them. Nothing may then "
                               "write to them while the model lives."),
    whole<&Options::memory_limit_bytes, 0, most_bytes, prepares>(
        "limits.memory_bytes",
        "A model whose weights, arena and outputs need more is refused before they are allocated. 0 means "
        "the least of physical memory, the resource limits and the container's limits. A load cannot raise "
        "its runtime's."),
    plain<&Options::cache_dir>(
        "cache.dir",
        "Where prepared models, programs and tunings are kept. Without it or `cache.fd` there is no cache."),
    whole<&Options::cache_max_bytes, 0, most_bytes>(
        "cache.max_bytes", "The cache's size. The least recently used entries go first."),
    {"cache.token", read_token,
     []() -> std::string { return R"({"type": "string", "pattern": "^[0-9a-fA-F]{64}$"})"; },
     "64 hexadecimal digits that stand for one model, which then need not be hashed."},
    whole<&Options::cache_fd, 0, 0x7fffffff>(
        "cache.fd", "The descriptor of an open folder or file, in place of `cache.dir`."),
    whole<&Options::async_threads, 1, 1024>("async.threads",
                                            "How many asynchronous runs may be in flight at once."),
    whole<&Options::async_queue, 1, 1'000'000>("async.queue",
                                               "How many asynchronous runs of each priority may wait."),
    plain<&Options::name>("name",
                          "What events, errors, logs and dumps call the model; by default its file's name."),
    plain<&Options::taps, prepares>("taps", "Tensors inside the model to give as further outputs."),
    plain<&Options::dump_dir>("dump.dir", "Where the graph, and each run's inputs and outputs, are written."),
};

}  // namespace inlay::detail::options
