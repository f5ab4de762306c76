#pragma once

#include "src/formats/formulas/term.hpp"

// In TFLite every tensor declares how it is stored. These move a term between such forms.

namespace inlay::detail::tflite {

/// The same bytes.
Term reinterpret(const Term& x, const StoredAs& form);
/// The stored integers, without their quantisation.
Term plain(const Term& x);
/// Dequantised, if it is quantised.
Term real(const Term& x);
/// The same numbers in another form. Plain integers are taken as already stored.
Term in_form(const Term& x, const StoredAs& form);

}  // namespace inlay::detail::tflite
