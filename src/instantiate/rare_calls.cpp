// Nothing else in the library calls these, so a program that does not call them links none of them.

#include <inlay/detail/choose/backend_info-inl.hpp>
#include <inlay/detail/entry/signatures-inl.hpp>
#include <inlay/detail/entry/stored_models-inl.hpp>
