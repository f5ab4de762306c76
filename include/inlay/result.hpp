#pragma once

#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <inlay/detail/support/text.hpp>

namespace inlay {

/// The kind of a failure. Test this, since the wording of messages may change.
enum class ErrorCode : std::uint8_t {
  invalid_argument,   ///< The caller passed something wrong: a name, shape, type, buffer or index.
  invalid_option,     ///< An option's key is unknown, or its value is wrong.
  invalid_model,      ///< The file is damaged or no model, or its graph breaks an operator's rules.
  not_found,          ///< Something that was named, such as a back end or a cache entry, does not exist.
  io,                 ///< A file could not be read or written.
  unsupported,        ///< Valid, but Inlay or the chosen back ends cannot do it.
  out_of_memory,      ///< An allocation failed.
  limit_exceeded,     ///< A limit on memory, size, nesting or the queue would be passed.
  unavailable,        ///< A device, driver or library is absent.
  device,             ///< A driver call failed.
  cancelled,          ///< The run was stopped, replaced by a newer one, or its model unloaded.
  deadline_exceeded,  ///< The run's deadline passed.
  internal,           ///< Something unexpected, such as an exception from a kernel or a fault in Inlay.
};

/// The enumerator's own name, such as "not_found".
std::string to_string(ErrorCode code);

/// Why a call failed.
struct Error {
  ErrorCode code = ErrorCode::internal;
  std::string message;  ///< One sentence that names the cause.
  std::string node;     ///< The node concerned, under the model's own name; may be empty, like the rest.
  std::string op;
  std::string shapes;  ///< Types and shapes of the node's inputs.
  std::string model;
  std::string method;
};

/// Everything that the error holds, as one line for a person.
std::string to_string(const Error& error);

/// What value() throws when it is called on a failure.
class BadResultAccess : public std::exception {
 public:
  explicit BadResultAccess(const Error& error) : text_(to_string(error)) {}
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  std::string text_;
};

class Shape;
class Status;
enum class DataType : std::uint8_t;

namespace detail {
template <class T>
inline constexpr bool is_printable = std::is_same_v<T, Error> || std::is_same_v<T, ErrorCode> ||
                                     std::is_same_v<T, Shape> || std::is_same_v<T, DataType>;

/// Refers to `error`, without a copy.
inline Status lasting_failure(const Error& error);
}  // namespace detail

/// Success, or an error. Success is a null pointer and costs nothing.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error);

  bool ok() const { return error_ == nullptr; }
  explicit operator bool() const { return ok(); }
  /// Only when not ok().
  const Error& error() const { return *error_; }

  /// For callers who choose not to check: like std::expected, a failure throws BadResultAccess in the
  /// caller's own code, or aborts where exceptions are off.
  void value() const {
    if (ok()) return;
#if defined(__cpp_exceptions)
    throw BadResultAccess(error());
#else
    std::abort();
#endif
  }

 private:
  friend Status detail::lasting_failure(const Error& error);

  std::shared_ptr<const Error> error_;
};

/// A value, or the error that explains why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  template <class From = T>
    requires(std::is_convertible_v<From, T> && !std::is_same_v<std::remove_cvref_t<From>, Status> &&
             !std::is_same_v<std::remove_cvref_t<From>, Result>)
  Result(From&& value) : value_(std::in_place, std::forward<From>(value)) {}
  Result(Error error) : status_(std::move(error)) {}
  /// `failure` must not be ok().
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  explicit operator bool() const { return ok(); }
  const Status& status() const { return status_; }
  /// Only when not ok().
  const Error& error() const { return status_.error(); }

  /// Unchecked access, for use after ok().
  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T operator*() && { return std::move(*value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

  /// Throws or aborts on failure, as Status::value() does.
  T& value() & { return status_.value(), *value_; }
  const T& value() const& { return status_.value(), *value_; }
  T value() && { return status_.value(), std::move(*value_); }

 private:
  std::optional<T> value_;
  Status status_;
};

/// Writes an error, a code, a shape or an element type to a stream, as to_string gives it.
template <class Stream, class T>
  requires(detail::is_printable<T> &&
           requires(Stream& out, std::string_view text) { out.write(text.data(), 0); })
Stream& operator<<(Stream& out, const T& value) {
  out << to_string(value);
  return out;
}

namespace detail {

Status make_failure(ErrorCode code, std::initializer_list<TextPiece> pieces);

inline Status lasting_failure(const Error& error) {
  Status failure;
  failure.error_ = {std::shared_ptr<void>(), &error};
  return failure;
}

inline const Status& status_of(const Status& status) { return status; }
template <class T>
const Status& status_of(const Result<T>& result) {
  return result.status();
}

}  // namespace detail

/// A failed status whose message joins `pieces`: text, numbers, shapes and types. Converts to any Result.
template <class... Pieces>
Status fail(ErrorCode code, const Pieces&... pieces) {
  return detail::make_failure(code, {detail::TextPiece(pieces)...});
}

}  // namespace inlay

/// Returns from the enclosing function if a Status or Result has failed.
#define INLAY_TRY(...)                                              \
  do {                                                              \
    if (const auto& inlay_tried = (__VA_ARGS__); !inlay_tried.ok()) \
      return ::inlay::detail::status_of(inlay_tried);               \
  } while (false)

#define INLAY_DETAIL_JOIN_EXPANDED(a, b) a##b
#define INLAY_DETAIL_JOIN(a, b) INLAY_DETAIL_JOIN_EXPANDED(a, b)

/// `INLAY_ASSIGN(auto x, f())` unwraps a Result, or returns its error.
#define INLAY_ASSIGN(target, ...)                                  \
  auto INLAY_DETAIL_JOIN(inlay_result_, __LINE__) = (__VA_ARGS__); \
  if (!INLAY_DETAIL_JOIN(inlay_result_, __LINE__).ok())            \
    return INLAY_DETAIL_JOIN(inlay_result_, __LINE__).status();    \
  target = std::move(*INLAY_DETAIL_JOIN(inlay_result_, __LINE__)) /* NOLINT(bugprone-macro-parentheses) */
