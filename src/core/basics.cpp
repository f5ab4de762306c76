#include <inlay/activity-inl.hpp>
#include <inlay/memory/allocator-inl.hpp>
#include <inlay/result-inl.hpp>
#include <inlay/support/text-inl.hpp>
#include <inlay/tensor/data_type-inl.hpp>
#include <inlay/tensor/layout-inl.hpp>
#include <inlay/tensor/shape-inl.hpp>
#include <inlay/tensor/tensor-inl.hpp>
