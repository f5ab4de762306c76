#pragma once

#include <cstddef>
#include <span>
#include <string>

// What the tests ask of the system, and standard C++ cannot. posix/ and windows/ define it.

namespace inlay::test {

#if defined(_WIN32)
inline constexpr bool on_windows = true;
#else
inline constexpr bool on_windows = false;
#endif

/// Of the running test program.
std::string program_path();

/// Runs a hidden test case in a process of its own, and gives all that it printed. It must pass.
/// `environment` is for a POSIX shell; `word` is what child_word() gives there.
std::string output_of(const std::string& hidden_case, const std::string& word = {},
                      const std::string& environment = {});
std::string child_word();

/// Touching them will end the process.
void forbid_pages(std::span<std::byte> pages);

/// Sets which FE_ exceptions trap, and gives those that did; -1 if this system cannot.
int set_float_traps(int exceptions);

std::ptrdiff_t thread_count();
bool other_threads_sleep();
std::ptrdiff_t open_descriptors();
std::ptrdiff_t mapping_count();

bool is_loaded(const std::string& library);
bool is_mapped(const std::string& file);

enum class OpenFor : unsigned char { reading, writing, appending, both };
/// A descriptor of a file, which is made if need be, or of a folder.
int open_descriptor(const std::string& path, OpenFor use);
/// The descriptors of a new pipe's two ends.
void open_pipe(int (&ends)[2]);

/// Removes a folder with all in it, however long their paths are.
void remove_tree(const std::string& folder);

/// Whether only this user can read and write it.
bool is_private(const std::string& path);
void let_everyone_write(const std::string& path);

}  // namespace inlay::test
