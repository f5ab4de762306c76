#include "src/formats/onnx/attributes/split.hpp"

namespace inlay::detail::onnx {

Terms split_by_sizes(const Term& x, std::int64_t axis, const Term& sizes, std::int64_t count) {
  const Term list = reshape(cast(sizes, DataType::i64), {count});
  Terms parts;
  Term start = x.list({0});
  for (std::int64_t index = 0; index < count; ++index) {
    const Term size = entry(list, index);
    require(!size.is_constant() || size.info().real() >= 0, "the size of a part is negative");
    const Term end = start + size;
    parts.push_back(slice(x, axis, start, end));
    start = end;
  }
  if (start.is_constant() && is_number(x.size(axis))) {
    const std::int64_t total = start.info().integers()[0];
    require(total == x.size(axis), "the parts add up to ", total, " along axis ", axis, " of ", x.shape());
  }
  return parts;
}

Terms split_by_step(const Term& x, std::int64_t axis, const Term& step, std::int64_t count) {
  Terms parts;
  for (std::int64_t index = 0; index < count; ++index) {
    parts.push_back(slice(x, axis, step * index, step * (index + 1)));
  }
  return parts;
}

}  // namespace inlay::detail::onnx
