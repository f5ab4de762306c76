#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <inlay/detail/tensor/view.hpp>

#include "src/hosts/common/entry_point.hpp"
#include "src/hosts/onnxruntime/abi.hpp"

namespace inlay::detail::hosts::ort {

/// What ONNX Runtime knows of one of a graph's values.
struct ValueInfo {
  const OrtValueInfo* handle = nullptr;
  /// Empty for an optional input or output that is left out.
  std::string name;
  /// As ONNX numbers them; 0 unless the value is known to be a dense tensor.
  int element_type = 0;
  Shape shape = Shape::unknown_rank();
  std::vector<std::string> dimension_names;

  /// Whether it can be an input or output of Inlay's.
  bool can_be_port() const;
};

/// Calls ONNX Runtime. A status that it gives is thrown as a Refusal.
class Api {
 public:
  explicit Api(const OrtApi* table) : table_(table) {}

  template <class Table, int index, class Return, class... Parameters>
  Return unchecked(Slot<Table, index, Return(Parameters...)> /*function*/,
                   std::type_identity_t<Parameters>... arguments) const {
    const void* table = table_;
    if constexpr (std::is_same_v<Table, OrtEpApi>) table = unchecked(GetEpApi);
    return static_cast<Return (*const*)(Parameters...)>(table)[index](arguments...);
  }

  template <class Function, class... Arguments>
  void operator()(Function function, Arguments... arguments) const {
    if (OrtStatus* status = unchecked(function, arguments...)) raise(status);
  }

  /// Gives what the function writes to its last parameter.
  template <int index, class... Parameters, class... Arguments>
  auto get(Call<index, Parameters...> function, Arguments... arguments) const {
    std::remove_pointer_t<std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>> result{};
    (*this)(function, arguments..., &result);
    return result;
  }

  /// A list that one function counts, and another fills in.
  template <class Count, int index, class Owner, class Item>
  std::vector<Item> list(Count count, Call<index, Owner, Item*, std::size_t> fill,
                         std::type_identity_t<Owner> owner) const {
    std::vector<Item> items(get(count, owner));
    if (!items.empty()) (*this)(fill, owner, items.data(), items.size());
    return items;
  }

  template <class Count, class Fill, class Owner>
  std::vector<ValueInfo> values(Count count, Fill fill, Owner owner) const {
    std::vector<ValueInfo> result;
    for (const OrtValueInfo* value : list(count, fill, owner)) result.push_back(describe(value));
    return result;
  }

  ValueInfo describe(const OrtValueInfo* value) const;
  /// A node's inputs, and what its subgraphs take from around it.
  std::vector<ValueInfo> values_read(const OrtNode* node) const;
  std::vector<ValueInfo> values_written(const OrtNode* node) const;
  /// Each with the name of its attribute.
  std::vector<std::pair<const char*, const OrtGraph*>> subgraphs(const OrtNode* node) const;
  /// Its own name, or one made up for it.
  std::string name_of(const OrtNode* node) const;
  AnyView view_of(const OrtValue* tensor) const;

  /// Null for success.
  OrtStatus* to_status(const Status& status) const;

 private:
  [[noreturn]] void raise(OrtStatus* status) const;

  const OrtApi* table_;
};

}  // namespace inlay::detail::hosts::ort
