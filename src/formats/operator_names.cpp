#include <inlay/detail/load/services.hpp>
#include <inlay/ops/functions.hpp>

#include "src/formats/inlay/operators.hpp"

namespace inlay::detail {
namespace {

/// Sets every enumeration and flag of an operator to one number, or to its last value.
struct Chooser final : FieldVisitor {
  Chooser(std::string_view op_name, std::int64_t number) : op(op_name), choice(number) {}

  void operator()(const char* name, std::int64_t& field) override {
    const std::int64_t last = store::last_enumerator(op, name).value_or(1);
    field = std::min(choice, last);
    has_more |= choice < last;
  }
  void operator()(const char* /*name*/, float& /*field*/) override {}
  void operator()(const char* /*name*/, std::string& /*field*/) override {}
  void operator()(const char* /*name*/, std::vector<std::int64_t>& /*field*/) override {}
  void operator()(const char* /*name*/, std::shared_ptr<const Graph>& /*field*/) override {}

  std::string_view op;
  std::int64_t choice;
  bool has_more = false;
};

}  // namespace

std::vector<std::string> known_operator_names() {
  std::vector<std::string> names = {"Gemm", std::string(Activation::relu().label())};
  for (const Op& known : store::storable_operators()) {
    for (Chooser chooser(known.traits().name, 0);; ++chooser.choice) {
      names.emplace_back(known.visit(chooser).label());
      if (!std::exchange(chooser.has_more, false)) break;
    }
  }
  return names;
}

}  // namespace inlay::detail
