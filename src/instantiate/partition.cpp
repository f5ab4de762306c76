#include <inlay/detail/partition/engine-inl.hpp>
#include <inlay/detail/partition/partitioner-inl.hpp>
#include <inlay/detail/partition/stages-inl.hpp>
