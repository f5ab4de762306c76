#pragma once

#include <cstddef>
#include <set>
#include <string_view>
#include <vector>

#include <inlay/result.hpp>

namespace inlay::detail::opencl {

/// One kernel of a program, as NVIDIA's compiler lays PTX out: a declaration or an instruction to a line. It
/// points into the program's text.
struct PtxKernel {
  struct Variable {
    std::string_view name;
    std::size_t bytes = 0;
    std::size_t alignment = 1;
    bool is_pointer = false;
  };

  static Result<PtxKernel> find(std::string_view program, std::string_view name);

  std::string_view version;
  std::size_t group_size = 0;  ///< Along the first axis, if the kernel requires one.
  std::vector<Variable> parameters;
  std::vector<Variable> local_arrays;
  std::vector<std::string_view> lines;     ///< The rest of its body.
  std::set<std::string_view> outer_names;  ///< Variables that the program declares outside its kernels.
};

/// The names, numbers, directives and instructions (such as ld.global.f32) of a line, up to any comment.
std::vector<std::string_view> ptx_words(std::string_view line);
/// Zero if the word is no number.
std::size_t ptx_number(std::string_view word);

}  // namespace inlay::detail::opencl
