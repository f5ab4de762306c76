#pragma once

#include <algorithm>
#include <bit>

#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/ops/custom.hpp>

namespace inlay {

INLAY_INLINE const Attribute* Attributes::find(std::string_view name) const {
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const Attribute& entry) { return entry.name == name; });
  return found != entries.end() ? &*found : nullptr;
}

INLAY_INLINE std::int64_t Attributes::integer(std::string_view name, std::int64_t fallback) const {
  const Attribute* found = find(name);
  return found != nullptr && !found->integers.empty() ? found->integers[0] : fallback;
}

INLAY_INLINE double Attributes::real(std::string_view name, double fallback) const {
  const Attribute* found = find(name);
  return found != nullptr && !found->reals.empty() ? found->reals[0] : fallback;
}

INLAY_INLINE std::string_view Attributes::text(std::string_view name, std::string_view fallback) const {
  const Attribute* found = find(name);
  return found != nullptr && !found->texts.empty() ? found->texts[0] : fallback;
}

namespace detail {

/// Any number of attributes as two fields. Each list and each text is preceded, in `numbers`, by its length.
struct FlatAttributes {
  std::vector<std::int64_t> numbers;
  std::string letters;

  explicit FlatAttributes(const std::vector<Attribute>& entries) {
    const auto add_text = [&](const std::string& text) {
      numbers.push_back(std::ssize(text));
      letters += text;
    };
    for (const Attribute& entry : entries) {
      add_text(entry.name);
      numbers.push_back(std::ssize(entry.integers));
      numbers.insert(numbers.end(), entry.integers.begin(), entry.integers.end());
      numbers.push_back(std::ssize(entry.reals));
      for (const double real : entry.reals) numbers.push_back(std::bit_cast<std::int64_t>(real));
      numbers.push_back(std::ssize(entry.texts));
      for (const std::string& text : entry.texts) add_text(text);
    }
  }

  /// A damaged file's lengths are cut to what is there.
  std::vector<Attribute> entries() const {
    std::size_t at = 0;
    std::string_view rest = letters;
    const auto next = [&] { return at < numbers.size() ? numbers[at++] : 0; };
    const auto next_text = [&] {
      const std::string_view text = rest.substr(0, static_cast<std::size_t>(next()));
      rest.remove_prefix(text.size());
      return std::string(text);
    };
    const auto repeat = [&](const auto& read) {
      for (std::int64_t left = next(); left > 0 && at < numbers.size(); --left) read();
    };
    std::vector<Attribute> found;
    while (at < numbers.size()) {
      Attribute& entry = found.emplace_back(Attribute{next_text()});
      repeat([&] { entry.integers.push_back(next()); });
      repeat([&] { entry.reals.push_back(std::bit_cast<double>(next())); });
      repeat([&] { entry.texts.push_back(next_text()); });
    }
    return found;
  }
};

inline Status not_registered(const op::Custom& node) {
  return fail(ErrorCode::unsupported, "the custom operator '", node.name, "' of the domain '", node.domain,
              "' is not registered; ", how_to_register);
}

/// The application's arithmetic on a named dimension would give another name.
inline Shape without_names(Shape shape) {
  for (std::int64_t& dim : shape) dim = std::max(dim, unknown_dim);
  return shape;
}

INLAY_INLINE std::shared_ptr<const CustomOperator> find_custom(const CustomOperators& operators,
                                                               std::string_view domain,
                                                               std::string_view name) {
  for (auto entry = operators.rbegin(); entry != operators.rend(); ++entry) {
    if ((*entry)->domain == domain && (*entry)->name == name) return *entry;
  }
  return nullptr;
}

INLAY_INLINE Result<Op> with_definition(const Op& saved, const CustomOperators& operators) {
  if (!saved.is<op::Custom>()) return saved;
  op::Custom node = *saved.as<op::Custom>();
  node.definition = find_custom(operators, node.domain, node.name);
  if (!node.definition) return not_registered(node);
  return Op(std::move(node));
}

}  // namespace detail

namespace op {

INLAY_INLINE Custom::Custom(std::shared_ptr<const CustomOperator> of, Attributes given)
    : attributes(std::move(given)), definition(std::move(of)) {
  if (!definition) return;
  domain = definition->domain;
  name = definition->name;
}

INLAY_INLINE void Custom::fields(FieldVisitor& visit) {
  detail::FlatAttributes flat(attributes.entries);
  visit("domain", domain);
  visit("name", name);
  visit("numbers", flat.numbers);
  visit("letters", flat.letters);
  visit("options", attributes.options);
  attributes.entries = flat.entries();
}

INLAY_INLINE Status Custom::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  if (!definition || !definition->shape_rule || !definition->kernel) return detail::not_registered(*this);
  std::vector<TensorInfo> shown(static_cast<std::size_t>(inputs.size()));
  std::vector<const TensorInfo*> present(shown.size());
  for (int i = 0; i < inputs.size(); ++i) {
    if (!inputs.has(i)) continue;
    shown[i] = {inputs[i].type, detail::without_names(inputs[i].shape), inputs[i].quantization,
                inputs[i].data};
    present[i] = &shown[i];
  }
  std::vector<TensorInfo> results(outputs.size());
  for (TensorInfo& result : results) {
    if (inputs.has(0)) result = {shown[0].type, shown[0].shape};
  }
  INLAY_TRY(detail::guarded([&] { return definition->shape_rule(attributes, {present}, results); }));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (static_cast<int>(results[i].type) >= detail::data_type_count)
      return detail::invalid("the shape rule gave output ", i, " an element type that does not exist");
    outputs[i].type = results[i].type;
    outputs[i].shape = detail::without_names(results[i].shape);
  }
  return {};
}

INLAY_INLINE Status Custom::run(OpInputs inputs, const OpOutputs& outputs) const {
  return detail::guarded([&] { return definition->kernel(attributes, inputs, outputs); });
}

}  // namespace op

}  // namespace inlay
