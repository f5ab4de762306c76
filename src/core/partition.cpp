#include <inlay/partition/engine-inl.hpp>
#include <inlay/partition/partitioner-inl.hpp>
#include <inlay/partition/stages-inl.hpp>
