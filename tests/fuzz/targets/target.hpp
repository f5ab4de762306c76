#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <inlay/inlay.hpp>

// What the fuzz targets share. Any result or error is right, except `internal`; the sanitizers judge the
// rest.

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace inlay::fuzz {

using Bytes = std::span<const std::uint8_t>;

/// One thread, and so little memory that no run is long.
const Runtime& runtime();

/// Ends the process if `status` is an internal error, which no input should cause.
bool accepted(const Status& status);

/// Runs a model, if it loaded: on plausible inputs, on hostile ones of other sizes, and on the first again.
void run_model(const Result<Model>& model);

/// Loads and runs a model file on `cpu` with rewrites, and on `reference` without.
void run_file(Bytes file);

/// A folder of this process's own, removed when it exits.
const std::string& scratch_folder();
void write_file(const std::string& path, Bytes bytes);

}  // namespace inlay::fuzz
