#include <inlay/backend/settings-inl.hpp>
#include <inlay/graph/graph-inl.hpp>
#include <inlay/graph/graph_builder-inl.hpp>
#include <inlay/reference/backend-inl.hpp>
