#include <nlohmann/json.hpp>

#include <inlay/detail/api/options.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/suggestion.hpp>
#include <inlay/detail/tensor/limits.hpp>

namespace inlay {
namespace {

using Json = nlohmann::json;

Status wrong(const std::string& key, std::string_view expected, const Json& value) {
  constexpr std::size_t most_shown = 60;
  const std::string shown = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return fail(ErrorCode::invalid_option, "option '", key, "' must be ", expected, ", not ",
              shown.substr(0, most_shown), shown.size() > most_shown ? "..." : "");
}

Status read(const std::string& key, const Json& value, bool& field) {
  if (!value.is_boolean()) return wrong(key, "true or false", value);
  field = value.get<bool>();
  return {};
}

Status read(const std::string& key, const Json& value, Trust& field) {
  bool trusted = false;
  INLAY_TRY(read(key, value, trusted));
  field = trusted;
  return {};
}

Status read(const std::string& key, const Json& value, std::string& field) {
  if (!value.is_string()) return wrong(key, "a string", value);
  field = value.get<std::string>();
  return {};
}

Status read(const std::string& key, const Json& value, std::vector<std::string>& field) {
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (!value.is_array() || !std::all_of(value.begin(), value.end(), is_string))
    return wrong(key, "a list of strings", value);
  field.clear();
  for (const Json& item : value) field.push_back(item.get<std::string>());
  return {};
}

bool is_whole(const Json& value, double least, double most) {
  const double number = value.is_number() ? value.get<double>() : -1;
  return number >= least && number <= most && number == std::floor(number);
}

template <class Integer>
Status read_whole(const std::string& key, const Json& value, Integer& field, double least, double most) {
  if (!is_whole(value, least, most)) {
    const std::string top = most < 0x1p63 ? detail::text(static_cast<std::int64_t>(most)) : "2^63";
    return wrong(key, detail::text("a whole number from ", least, " to ", top), value);
  }
  field = static_cast<Integer>(value.get<double>());
  return {};
}

/// Json's own comparison with text allocates, and is noexcept.
bool is_word(const Json& value, std::string_view word) {
  return value.is_string() && value.get_ref<const std::string&>() == word;
}

Status read_backends(const std::string& key, const Json& value, Options& options) {
  if (!is_word(value, "auto"))
    return value.is_array() ? read(key, value, options.backends)
                            : wrong(key, "a list of names, or \"auto\"", value);
  options.backends = {"auto"};
  return {};
}

Status read_precision(const std::string& key, const Json& value, Options& options) {
  if (!is_word(value, "fp32") && !is_word(value, "fp16")) return wrong(key, R"("fp32" or "fp16")", value);
  options.precision = is_word(value, "fp16") ? Precision::fp16 : Precision::fp32;
  return {};
}

Status read(const std::string& key, const Json& value, Shape& shape) {
  const auto is_size = [](const Json& item) { return is_whole(item, 0, 0x1p53); };
  if (!value.is_array() || value.size() > max_rank || !std::all_of(value.begin(), value.end(), is_size))
    return wrong(key, "a list of sizes, such as [1, 3, 224, 224]", value);
  shape = {};
  for (const Json& item : value) shape.push_back(static_cast<std::int64_t>(item.get<double>()));
  return {};
}

Status read_shape(const std::string& input, const Json& value, Options& options) {
  Shape shape;
  INLAY_TRY(read("shapes." + input, value, shape));
  std::erase_if(options.shapes, [&](const auto& entry) { return entry.first == input; });
  options.shapes.emplace_back(input, shape);
  return {};
}

Status read_shapes(const std::string& key, const Json& value, Options& options) {
  if (!value.is_object()) return wrong(key, "an object of shapes by input name", value);
  for (auto item = value.begin(); item != value.end(); ++item)
    INLAY_TRY(read_shape(item.key(), *item, options));
  return {};
}

Status read_state_of(const std::string& input, const Json& value, Options& options) {
  const std::string key = "state." + input;
  StateOption state{input};
  if (value.is_string()) state.output = value.get<std::string>();
  for (auto item = value.begin(); value.is_object() && item != value.end(); ++item) {
    const std::string inner = key + '.' + item.key();
    if (item.key() == "from") {
      INLAY_TRY(read(inner, *item, state.output));
    } else if (item.key() == "initial_shape" || item.key() == "max_shape") {
      INLAY_TRY(read(inner, *item, item.key() == "max_shape" ? state.max_shape : state.initial_shape));
    } else {
      return fail(ErrorCode::invalid_option, "unknown option '", inner, '\'',
                  detail::suggestion(inner, {key + ".from", key + ".initial_shape", key + ".max_shape"}));
    }
  }
  if (state.output.empty())
    return wrong(key, R"(an output's name, or an object with it under "from")", value);
  std::erase_if(options.state, [&](const StateOption& other) { return other.input == input; });
  options.state.push_back(std::move(state));
  return {};
}

Status read_state(const std::string& key, const Json& value, Options& options) {
  if (!value.is_object()) return wrong(key, "an object of output names by input name", value);
  for (auto item = value.begin(); item != value.end(); ++item)
    INLAY_TRY(read_state_of(item.key(), *item, options));
  return {};
}

Status read_token(const std::string& key, const Json& value, Options& options) {
  CacheToken token{};
  const std::string digits = value.is_string() ? value.get<std::string>() : std::string();
  if (digits.size() != 2 * token.size() ||
      digits.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos)
    return wrong(key, "a string of 64 hexadecimal digits", value);
  for (std::size_t i = 0; i < token.size(); ++i)
    token[i] = static_cast<std::uint8_t>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
  options.cache_token = token;
  return {};
}

template <auto Field>
Status read_field(const std::string& key, const Json& value, Options& options) {
  return read(key, value, options.*Field);
}

struct GeneralOption {
  std::string_view key;
  Status (*read)(const std::string& key, const Json& value, Options& options);
};

/// schema/options.schema.json describes each of these.
constexpr GeneralOption general_options[] = {
    {"backends", read_backends},
    {"fallback", read_field<&Options::fallback>},
    {"precision", read_precision},
    {"fast_math", read_field<&Options::fast_math>},
    {"shapes", read_shapes},
    {"state", read_state},
    {"signature", read_field<&Options::signature>},
    {"rewrite", read_field<&Options::rewrite>},
    {"plugins", read_field<&Options::plugins>},
    {"trust_prepared", read_field<&Options::trust_prepared>},
    {"map_files", read_field<&Options::map_files>},
    {"seed", [](const std::string& key, const Json& value,
                Options& options) { return read_whole(key, value, options.seed.emplace(), 0, 0x1p53); }},
    {"cache.dir", read_field<&Options::cache_dir>},
    {"cache.token", read_token},
    {"cache.fd", [](const std::string& key, const Json& value,
                    Options& options) { return read_whole(key, value, options.cache_fd, 0, 0x1p31 - 1); }},
    {"cache.max_bytes",
     [](const std::string& key, const Json& value, Options& options) {
       return read_whole(key, value, options.cache_max_bytes, 0, 0x1p63);
     }},
    {"name", read_field<&Options::name>},
    {"taps", read_field<&Options::taps>},
    {"dump.dir", read_field<&Options::dump_dir>},
    {"async.queue", [](const std::string& key, const Json& value,
                       Options& options) { return read_whole(key, value, options.async_queue, 1, 1e6); }},
    {"async.threads",
     [](const std::string& key, const Json& value, Options& options) {
       return read_whole(key, value, options.async_threads, 1, 1024);
     }},
    {"limits.memory_bytes",
     [](const std::string& key, const Json& value, Options& options) {
       return read_whole(key, value, options.memory_limit_bytes, 0, 0x1p63);
     }},
};

std::string_view section_of(std::string_view key) { return key.substr(0, key.find('.')); }

Status unknown(const std::string& key) {
  std::vector<std::string> keys = {"cpu.threads", "cpu.gemm", "opencl.device", "opencl.tuning",
                                   "opencl.gemm"};
  for (const GeneralOption& option : general_options) keys.emplace_back(option.key);
  for (const std::string& known : keys) {
    if (section_of(known) == key)
      return fail(ErrorCode::invalid_option, "option '", key, "' must be an object, with keys such as '",
                  known, '\'');
  }
  return fail(ErrorCode::invalid_option, "unknown option '", key, '\'', detail::suggestion(key, keys));
}

/// Only its back end knows what a setting should be, and checks it at load.
Status read_setting(const std::string& key, const Json& value, Options& options) {
  if (value.is_boolean()) {
    options.set(key, value.get<bool>());
  } else if (value.is_number()) {
    options.set(key, value.get<double>());
  } else if (value.is_string()) {
    options.set(key, value.get<std::string>());
  } else {
    std::vector<std::string> list;
    if (!read(key, value, list))
      return wrong(key, "true, false, a number, a string or a list of strings", value);
    options.set(key, std::move(list));
  }
  return {};
}

Status read_entry(const std::string& key, const Json& value, Options& options) {
  bool general_section = false;
  for (const GeneralOption& option : general_options) {
    if (option.key == key) return option.read(key, value, options);
    general_section |= section_of(option.key) == section_of(key);
  }
  if (key.starts_with("state.")) return read_state_of(key.substr(key.find('.') + 1), value, options);
  if (key.starts_with("shapes.")) return read_shape(key.substr(key.find('.') + 1), value, options);
  // Every entry below a key repeats it.
  constexpr std::size_t longest_key = 256;
  if (key.size() > longest_key) return unknown(key.substr(0, longest_key) + "...");
  if (!value.is_object())
    return general_section || section_of(key) == key ? unknown(key) : read_setting(key, value, options);
  if (value.empty() && section_of(key) != key) return wrong(key, "a value", value);
  for (auto item = value.begin(); item != value.end(); ++item)
    INLAY_TRY(read_entry(key + '.' + item.key(), *item, options));
  return {};
}

/// Parses within the limits. It builds the tree itself, so that it can take it apart from the leaves up: the
/// destructor of a Json with children allocates, and would end the process when the heap is empty.
class Document final : nlohmann::json_sax<Json> {
 public:
  ~Document() override { dismantle(root_); }

  Status parse(std::string_view json) {
    if (json.size() > detail::max_option_bytes)
      return fail(ErrorCode::limit_exceeded, "the options are longer than ", detail::max_option_bytes,
                  " bytes");
    if (json.starts_with("\xff\xfe") || json.starts_with("\xfe\xff"))
      return fail(ErrorCode::invalid_option, "the options are in UTF-16; save them as UTF-8");
    json_sax* const listener = this;
    Json::sax_parse(json.begin(), json.end(), listener, Json::input_format_t::json, true, true);
    return status_;
  }
  const Json& root() const { return root_; }

 private:
  static void dismantle(Json& value) {
    if (!value.is_structured()) return;
    for (Json& child : value) dismantle(child);
    value.clear();
  }

  bool refuse(Status why) {
    status_ = std::move(why);
    return false;
  }

  bool add(Json value) {
    if (std::ssize(open_) > detail::max_option_depth)
      return refuse(fail(ErrorCode::limit_exceeded, "the options are nested more than ",
                         detail::max_option_depth, " deep"));
    if (++values_ > detail::max_option_values)
      return refuse(fail(ErrorCode::limit_exceeded, "the options have more than ", detail::max_option_values,
                         " values"));
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    if (next_->is_structured()) open_.push_back(next_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return add(nullptr); }  // Not in JSON text.
  bool start_object(std::size_t /*size*/) override { return add(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) override { return add(Json::value_t::array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    // The later one would replace the earlier, with all that is under it.
    if (open_.back()->contains(name))
      return refuse(fail(ErrorCode::invalid_option, "the options have the key '", name.substr(0, 60),
                         "' twice in one object"));
    next_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view what = error.what();
    return refuse(fail(ErrorCode::invalid_option,
                       "the options are not valid JSON: ", what.substr(what.find(' ') + 1, 300)));
  }

  Json root_;
  std::vector<Json*> open_;
  Json* next_ = &root_;  ///< Where the next value goes, outside a list.
  int values_ = 0;
  Status status_;
};

}  // namespace

Result<Options> Options::with(std::string_view json) const {
  return detail::guarded([&]() -> Result<Options> {
    Options merged = *this;
    if (json.find_first_not_of(" \t\r\n") == std::string_view::npos) return merged;
    Document document;
    INLAY_TRY(document.parse(json));
    const Json& object = document.root();
    if (!object.is_object())
      return fail(ErrorCode::invalid_option, "the options must be a JSON object, not ", object.type_name());
    for (auto item = object.begin(); item != object.end(); ++item) {
      // Editors use "$schema" to find the options' description.
      std::string ignored;
      INLAY_TRY(item.key() == "$schema" ? read(item.key(), *item, ignored)
                                        : read_entry(item.key(), *item, merged));
    }
    return merged;
  });
}

}  // namespace inlay
