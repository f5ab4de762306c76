# Turns CMake's lists into Meson's arguments.

function(inlay_meson_array result)
  set(items ${ARGN})
  list(TRANSFORM items REPLACE "([\\'])" "\\\\\\1")
  list(TRANSFORM items REPLACE "^(.+)$" "'\\1'")
  list(JOIN items ", " items)
  set(${result} "[${items}]" PARENT_SCOPE)
endfunction()

# The option that gives Meson the parent's flags. Inlay chooses its own language level, warnings and optimisation.
# It also needs exceptions inside itself, and its results depend on infinities, NaNs and the order of sums.
function(inlay_flags_option result)
  set(flags ${ARGN})
  list(FILTER flags EXCLUDE REGEX "^(-std=.*|-W[^,]*|--?pedantic.*|-O.*|-fno-(exceptions|rtti))$")
  list(FILTER flags EXCLUDE REGEX "^-f((fast|finite|unsafe|associative|reciprocal)-math.*|fp-model=(fast|aggressive))$")
  inlay_meson_array(array ${flags})
  set(${result} "-Dcpp_args=${array}" PARENT_SCOPE)
endfunction()
