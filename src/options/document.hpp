#pragma once

#include <nlohmann/json.hpp>

#include <inlay/detail/tensor/limits.hpp>

#include "src/options/declarations.hpp"

namespace inlay::detail::options {

/// Parses within the limits. It builds the tree itself, so that it can take it apart from the leaves up: the
/// destructor of a Json with children allocates, and would end the process when the heap is empty.
class Document final : nlohmann::json_sax<Json> {
 public:
  ~Document() override { dismantle(root_); }

  Status parse(std::string_view json) {
    if (json.size() > max_option_bytes)
      return fail(ErrorCode::limit_exceeded, "the options are longer than ", max_option_bytes, " bytes");
    if (json.starts_with("\xff\xfe") || json.starts_with("\xfe\xff"))
      return fail(ErrorCode::invalid_option, "the options are in UTF-16; save them as UTF-8");
    json_sax* const listener = this;
    // Json::sax_parse would also link the readers of five binary formats, which are 1% of a small program.
    auto input = nlohmann::detail::input_adapter(json.begin(), json.end());
    nlohmann::detail::parser<Json, decltype(input)>(std::move(input), nullptr, true, true)
        .sax_parse(listener);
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
    if (std::ssize(open_) > max_option_depth)
      return refuse(
          fail(ErrorCode::limit_exceeded, "the options are nested more than ", max_option_depth, " deep"));
    if (++values_ > max_option_values)
      return refuse(
          fail(ErrorCode::limit_exceeded, "the options have more than ", max_option_values, " values"));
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

}  // namespace inlay::detail::options
