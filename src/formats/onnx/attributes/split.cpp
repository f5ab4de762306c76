#include "src/formats/onnx/attributes/split.hpp"

#include "src/formats/formulas/movement.hpp"

namespace inlay::detail::onnx {

Terms split_by_sizes(const Term& x, std::int64_t axis, const Term& sizes, std::int64_t count) {
  const Term list = reshape(cast(sizes, DataType::i64), {count});
  Terms entries;
  for (std::int64_t index = 0; index < count; ++index) entries.push_back(entry(list, index));
  return split(x, axis, entries);
}

Terms split_by_step(const Term& x, std::int64_t axis, const Term& step, std::int64_t count) {
  Terms parts;
  for (std::int64_t index = 0; index < count; ++index) {
    parts.push_back(slice(x, axis, step * index, step * (index + 1)));
  }
  return parts;
}

}  // namespace inlay::detail::onnx
