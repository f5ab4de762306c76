#include <inlay/detail/backend/reference-inl.hpp>
#include <inlay/detail/backend/settings-inl.hpp>
#include <inlay/detail/infer/graph-inl.hpp>
#include <inlay/detail/infer/graph_builder-inl.hpp>
