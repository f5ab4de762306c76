// The JSON Schema of the options, made from their declarations.

#include <cstdio>
#include <set>

#include <nlohmann/json.hpp>

#include "src/cli/commands.hpp"
#include "src/options/backend_options.hpp"
#include "src/options/declarations.hpp"

namespace inlay::cli {
namespace {

using detail::text;
using namespace detail::options;
using Schema = nlohmann::ordered_json;

constexpr std::string_view value_forms = R"({
  "exclude": {
    "description": "Operator names, as `inlay inspect` shows them, or node names to keep off this back end.",
    "type": "array", "items": {"type": "string"}},
  "shape": {
    "description": "A list of sizes, such as [1, 3, 224, 224].",
    "type": "array", "maxItems": 12, "items": {"type": "integer", "minimum": 0, "maximum": 9007199254740992}},
  "state": {
    "description": "The name of the output that feeds this input, or an object with it under `from`.",
    "type": ["string", "object"], "minLength": 1, "required": ["from"], "additionalProperties": false,
    "properties": {
      "from": {"description": "The output that feeds this input.", "type": "string", "minLength": 1},
      "initial_shape": {
        "description": "The state starts as zeros of this shape.", "allOf": [{"$ref": "#/definitions/shape"}]},
      "max_shape": {
        "description": "The state may grow to this; without it, not at all.",
        "allOf": [{"$ref": "#/definitions/shape"}]}}},
  "costs": {
    "description": "The relative costs to report, by element type, such as float16.",
    "type": "object", "minProperties": 1, "additionalProperties": false},
  "cost": {
    "type": "object", "minProperties": 1, "additionalProperties": false,
    "properties": {"time": {"$ref": "#/definitions/relative"}, "power": {"$ref": "#/definitions/relative"}}},
  "relative": {"description": "A relative cost; lower is better.", "type": "number", "exclusiveMinimum": 0},
  "setting": {
    "description": "An option that only its back end can check.",
    "type": ["boolean", "number", "string", "array", "object"], "items": {"type": "string"}, "minProperties": 1,
    "additionalProperties": {"$ref": "#/definitions/setting"}}
})";

/// The keys that every back end has, and where each is described.
constexpr std::pair<const char*, const char*> common_keys[] = {{"exclude", "definitions/exclude"},
                                                               {"precision", "properties/precision"},
                                                               {"fast_math", "properties/fast_math"},
                                                               {"cost", "definitions/costs"}};

Schema reference(std::string_view place) { return {{"$ref", text("#/", place)}}; }

Schema closed_object() { return {{"type", "object"}, {"additionalProperties", false}}; }

Schema described(std::string_view meaning, const Schema& keywords) {
  Schema entry = {{"description", meaning}};
  entry.update(keywords);
  return entry;
}

Schema keywords_of(const BackendOption& option) {
  const Schema number = {{"type", "integer"}, {"minimum", 0}, {"maximum", option.most}};
  const Schema words = std::vector<std::string>(option.words().begin(), option.words().end());
  if (words.empty() && option.most == 0) return {{"type", "string"}};
  Schema keywords = words.empty() ? number : Schema{{"enum", words}};
  if (option.takes_any_text)
    keywords = {{"anyOf", {{{"type", "string"}, {"minLength", 1}, {"examples", words}}, number}}};
  keywords["default"] = words.empty() ? Schema(0) : words[0];
  return keywords;
}

/// The keys under `cost`, in each mix of dots and nesting.
void add_costs(Schema& object, std::string_view prefix) {
  std::string types;
  for (int type = 0; type < detail::data_type_count; ++type)
    types += text(type == 0 ? '(' : '|', static_cast<DataType>(type));
  object["patternProperties"][text(prefix, types, ")$")] = reference("definitions/cost");
  object["patternProperties"][text(prefix, types, R"()\.(time|power)$)")] = reference("definitions/relative");
}

void add_common_keys(Schema& backend) {
  for (const auto& [key, place] : common_keys) backend["properties"][key] = reference(place);
  add_costs(backend, R"(^cost\.)");
}

Schema make_schema() {
  Schema root = described("The options of an Inlay runtime or model. A dot in a key means nesting.",
                          {{"$schema", "http://json-schema.org/draft-07/schema#"},
                           {"title", "Inlay options"},
                           {"allowComments", true}});
  root.update(closed_object());
  Schema properties = {
      {"$schema", described("Where an editor finds this schema. Inlay ignores it.", {{"type", "string"}})}};
  const auto add = [&](const std::string& section, const std::string& key, const Schema& entry) {
    if (!properties.contains(section)) properties[section] = closed_object();
    properties[section]["properties"][key] = entry;
    properties[section + '.' + key] = reference(text("properties/", section, "/properties/", key));
  };

  std::string general;
  for (const GeneralOption& option : general_options()) {
    const std::string section(option.key.substr(0, option.key.find('.')));
    if (!properties.contains(section)) general += '|' + section;
    const Schema entry = described(option.meaning, Schema::parse(option.schema()));
    if (section == option.key) {
      properties[section] = entry;
    } else {
      add(section, std::string(option.key.substr(section.size() + 1)), entry);
    }
  }
  general.erase(0, 1);

  std::set<std::string> built_in = {"reference"};
  for (const BackendOption* option : backend_options) {
    built_in.emplace(option->backend);
    add(std::string(option->backend), std::string(option->key),
        described(option->meaning, keywords_of(*option)));
  }
  properties["reference"] = closed_object();
  std::string known = general;
  for (const std::string& id : built_in) {
    add_common_keys(properties[id]);
    known += '|' + id;
  }
  root["properties"] = properties;

  const std::string any_backend = text("^(?!(", general, R"()\.)[^.]+\.)");
  add_costs(root, any_backend + R"(cost\.)");
  Schema& patterns = root["patternProperties"];
  for (const auto& [key, place] : common_keys) patterns[text(any_backend, key, '$')] = reference(place);
  patterns[R"(^shapes\.)"] = reference("definitions/shape");
  patterns[R"(^state\.)"] = reference("definitions/state");
  patterns[text("^(?!(", known, R"()\.)[^.]+\.)")] = reference("definitions/setting");
  patterns[text(R"(^(?!(\$schema|)", known, ")$)[^.]+$")] = reference("definitions/other_backend");

  Schema other = described("The options of a plug-in's back end, or of one that the application adds.",
                           {{"type", "object"}, {"additionalProperties", reference("definitions/setting")}});
  add_common_keys(other);
  root["definitions"] = Schema::parse(value_forms);
  root["definitions"]["other_backend"] = other;
  add_costs(root["definitions"]["costs"], "^");
  return root;
}

}  // namespace

Status schema(const Arguments& /*arguments*/) {
  std::puts(make_schema().dump(2).c_str());
  return {};
}

}  // namespace inlay::cli
