#pragma once

// NumPy's arrays as Inlay's tensors, and the reverse.

#include <span>
#include <vector>

#include <inlay/detail/api/model.hpp>

#include "src/python/calls.hpp"

namespace inlay::python {

/// A tensor in the memory of `array`.
struct Borrowed {
  nb::object array;
  AnyView view;
  bool writable = false;
};

/// The ports among which a name is looked up, to give a list or a number its element type.
using Ports = std::span<const PortInfo>;

enum class Copy : bool { never, if_needed };

Borrowed borrow(const std::string& name, nb::handle value, Copy copy, Ports ports, Ports more_ports = {});

/// Calls `take` with each name and value of a mapping.
void for_each_input(nb::handle inputs, Ports ports,
                    FunctionRef<void(std::string name, nb::handle value)> take);

/// The array shares the tensor's elements, and keeps them alive.
nb::object to_array(AnyTensor tensor);

/// The fields of the package's `Port`, for each.
nb::list describe(Ports ports);

}  // namespace inlay::python
