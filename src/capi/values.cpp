#include <algorithm>

#include "src/capi/handles.hpp"

namespace inlay::detail::capi {
namespace {

static_assert(static_cast<int>(DataType::boolean) == INLAY_BOOL && data_type_count == INLAY_BOOL + 1);

bool is_type(std::int32_t type) { return type >= 0 && type < data_type_count; }

template <class... Pieces>
Status refuse(const char* name, const Pieces&... why) {
  return fail(ErrorCode::invalid_argument, "the tensor '", name, "' ", why...);
}

}  // namespace

Result<AnyView> describe(const char* name, std::int32_t type, const std::int64_t* shape, std::int32_t rank) {
  if (!is_type(type)) return refuse(name, "has the type ", type, ", which is no InlayType");
  if (rank < 0 || rank > max_rank)
    return refuse(name, "must have a rank from 0 to ", max_rank, ", not ", rank);
  if (shape == nullptr && rank > 0) return refuse(name, "has rank ", rank, ", but its shape is null");
  const AnyView view(static_cast<DataType>(type), Shape(std::span(shape, rank)), nullptr);
  if (!byte_size(view.type, view.shape)) return refuse(name, "cannot have the shape ", view.shape);
  return view;
}

Result<AnyView> view_of(const char* name, std::int32_t type, const std::int64_t* shape, std::int32_t rank,
                        const void* data, std::uint64_t bytes) {
  INLAY_ASSIGN(AnyView view, describe(name, type, shape, rank));
  if (bytes != view.bytes()) {
    return refuse(name, "is ", view.type, view.shape, ", which takes ", view.bytes(),
                  " bytes, but was given ", bytes);
  }
  if (data == nullptr && bytes > 0) return refuse(name, "was given no memory");
  view.data = data;
  return view;
}

void append(InlayValues& list, std::string name, const AnyTensor& tensor) {
  list.storage.push_back(tensor.storage());
  list.values.push_back({{std::move(name), tensor}});
}

}  // namespace inlay::detail::capi

using namespace inlay;
using namespace inlay::detail::capi;

uint64_t inlay_type_size(int32_t type) { return is_type(type) ? size_of(static_cast<DataType>(type)) : 0; }

const char* inlay_type_name(int32_t type) {
  return is_type(type) ? to_string(static_cast<DataType>(type)).data() : "";  // Views of literals.
}

const char* inlay_value_name(const InlayValue* value) { return value != nullptr ? value->name.c_str() : ""; }

int32_t inlay_value_type(const InlayValue* value) {
  return value != nullptr ? static_cast<int32_t>(value->tensor.type) : 0;
}

int32_t inlay_value_rank(const InlayValue* value) {
  return value != nullptr ? value->tensor.shape.rank() : 0;
}

const int64_t* inlay_value_shape(const InlayValue* value) {
  return value != nullptr ? value->tensor.shape.begin() : nullptr;
}

const void* inlay_value_data(const InlayValue* value) {
  return value != nullptr ? value->tensor.data : nullptr;
}

uint64_t inlay_value_bytes(const InlayValue* value) { return value != nullptr ? value->tensor.bytes() : 0; }

InlayError* inlay_values_create(InlayValues** values) {
  return call(__func__, {result(values, "values")}, [&]() -> Status {
    *values = new InlayValues;
    return {};
  });
}

InlayError* inlay_values_add(InlayValues* values, const char* name, int32_t type, const int64_t* shape,
                             int32_t rank, const void* data, uint64_t bytes) {
  return call(__func__, {{values, "values"}, {name, "name"}}, [&]() -> Status {
    INLAY_ASSIGN(const AnyView view, view_of(name, type, shape, rank, data, bytes));
    INLAY_ASSIGN(const AnyTensor copy, AnyTensor::copy_of(view));
    append(*values, name, copy);
    return {};
  });
}

InlayError* inlay_values_add_view(InlayValues* values, const char* name, int32_t type, const int64_t* shape,
                                  int32_t rank, const void* data, uint64_t bytes) {
  return call(__func__, {{values, "values"}, {name, "name"}}, [&]() -> Status {
    INLAY_ASSIGN(const AnyView view, view_of(name, type, shape, rank, data, bytes));
    values->values.push_back({{name, view}});
    return {};
  });
}

uint64_t inlay_values_count(const InlayValues* values) {
  return values != nullptr ? values->values.size() : 0;
}

InlayError* inlay_values_get(const InlayValues* values, uint64_t index, const InlayValue** value) {
  return call(__func__, {{values, "values"}, result(value, "value")}, [&]() -> Status {
    INLAY_TRY(check_index("value", index, values->values.size()));
    *value = &values->values[index];
    return {};
  });
}

InlayError* inlay_values_find(const InlayValues* values, const char* name, const InlayValue** value) {
  return call(__func__, {{values, "values"}, {name, "name"}, result(value, "value")}, [&]() -> Status {
    const auto found = std::find_if(values->values.begin(), values->values.end(),
                                    [&](const InlayValue& one) { return one.name == name; });
    if (found == values->values.end())
      return fail(ErrorCode::not_found, "the list has no value named '", name, '\'');
    *value = &*found;
    return {};
  });
}

void inlay_values_free(InlayValues* values) { delete values; }
