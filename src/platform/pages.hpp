#pragma once

#include <cstddef>
#include <span>

// Memory that comes straight from the system. Each span starts at a page.

namespace inlay::detail::platform {

std::size_t page_size();

/// Zeroed memory for reading and writing. It is empty if there is no room.
std::span<std::byte> map_pages(std::size_t bytes);
void unmap_pages(std::span<std::byte> pages);

/// Gives the memory back, and keeps the addresses valid. The contents are lost.
void drop_pages(std::span<std::byte> pages);

// A system may ignore these.
void prefer_large_pages(std::span<std::byte> pages, bool large);
/// Brings in all of them at once, which saves a fault on each.
void populate_pages(std::span<std::byte> pages, bool writes);

}  // namespace inlay::detail::platform
