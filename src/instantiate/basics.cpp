#include <inlay/detail/memory/allocator-inl.hpp>
#include <inlay/detail/support/activity-inl.hpp>
#include <inlay/detail/support/result-inl.hpp>
#include <inlay/detail/support/text-inl.hpp>
#include <inlay/detail/tensor/data_type-inl.hpp>
#include <inlay/detail/tensor/layout-inl.hpp>
#include <inlay/detail/tensor/shape-inl.hpp>
#include <inlay/detail/tensor/tensor-inl.hpp>
