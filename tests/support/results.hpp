#pragma once

#include <string>
#include <utility>

#include <inlay/result.hpp>

#include "tests/support/catch.hpp"

namespace inlay::test {

/// The value, or a failed test that shows the error.
template <class T>
T checked(Result<T> result) {
  if (!result) FAIL(to_string(result.error()));
  return std::move(*result);
}

inline void require(const Status& status) {
  if (!status) FAIL(to_string(status.error()));
}

/// Asserts that a Status or Result failed with `code`, and that its text has `words` in it.
template <class Outcome>
void require_error(const Outcome& outcome, ErrorCode code, const std::string& words) {
  REQUIRE_FALSE(outcome.ok());
  const std::string text = to_string(outcome.error());
  INFO(text);
  CHECK(outcome.error().code == code);
  CHECK(text.find(words) != std::string::npos);
}

}  // namespace inlay::test
