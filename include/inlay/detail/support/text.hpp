#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace inlay::detail {

void append_number(std::string& text, std::int64_t number);
void append_number(std::string& text, double number);

/// Anything that can be written into a sentence: text, a number, or a type with a `to_string`.
/// It only points at its argument, so that building a message costs little code where it is written.
class TextPiece {
 public:
  TextPiece(const char* text)
      : object_(text), append_([](std::string& out, const void* p) { out += static_cast<const char*>(p); }) {}

  template <class T>
  TextPiece(const T& object) : object_(&object), append_(&append_object<T>) {}

  void append_to(std::string& text) const { append_(text, object_); }

 private:
  template <class T>
  static void append_object(std::string& text, const void* pointer) {
    const T& object = *static_cast<const T*>(pointer);
    if constexpr (std::is_convertible_v<const T&, std::string_view> || std::same_as<T, char>) {
      text += object;
    } else if constexpr (std::integral<T>) {
      append_number(text, static_cast<std::int64_t>(object));
    } else if constexpr (std::floating_point<T>) {
      append_number(text, static_cast<double>(object));
    } else {
      text += to_string(object);
    }
  }

  const void* object_;
  void (*append_)(std::string&, const void*);
};

std::string join_pieces(std::initializer_list<TextPiece> pieces);

/// Joins its arguments into one string, whatever the locale.
template <class... Pieces>
std::string text(const Pieces&... pieces) {
  return join_pieces({TextPiece(pieces)...});
}

/// The number of single-character edits between two words, for "did you mean" suggestions.
std::size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace inlay::detail
