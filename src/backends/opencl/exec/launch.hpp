#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <vector>

#include <inlay/detail/backend/kernel.hpp>

#include "src/backends/opencl/exec/queue.hpp"

namespace inlay::detail::opencl {

/// A kernel argument that stands for one of a step's buffers, `skip` bytes in.
struct Slot {
  enum class Role : std::uint8_t { input, output, scratch, fixed };
  Role role = Role::input;
  std::size_t index = 0;
  std::size_t skip = 0;
  Buffer buffer;  ///< For the role `fixed`.

  static Slot input(std::size_t index, std::size_t skip = 0) { return {Role::input, index, skip}; }
  static Slot output(std::size_t index, std::size_t skip = 0) { return {Role::output, index, skip}; }
  static Slot scratch(std::size_t skip = 0) { return {Role::scratch, 0, skip}; }
  /// The same memory in every run, or none.
  static Slot fixed(Buffer buffer = {}) { return {Role::fixed, 0, 0, buffer}; }

  Buffer locate(const StepBuffers& buffers) const;
};

/// The argument for a kernel's `Divisor` (see prelude.cl). Zero is taken as one.
cl_uint4 divisor(std::int64_t number);

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t unit) { return (count + unit - 1) / unit; }

/// One kernel call with its own cl_kernel. Arguments are set once; a Slot is set again only when
/// its buffer has moved. A failure in any setter is kept for `status` and `enqueue`.
///
///   Launch(context, program, "scale").args(Slot::input(0), Slot::output(0), count, 2.0f).over({count},
///   {256})
class Launch {
 public:
  using Counts = std::initializer_list<std::int64_t>;

  Launch(Context& context, const Program& program, const char* kernel);

  /// Appends arguments. A Slot, a Buffer (null for one that is not read) and a Memory each fill
  /// an IN() or OUT() pair. Integers and bools of any width become `int`, and must fit. Floats,
  /// vectors and plain structs are passed as they are.
  template <class... Arguments>
  Launch& args(const Arguments&... arguments) {
    (add(arguments), ...);
    return *this;
  }

  /// Gives the last argument, which is no buffer, another value of the same size. No batch may be borrowing
  /// it.
  Status replace_last(std::span<const std::byte> value);

  /// Appends a HANDLE for each of up to twelve slots, and their Offsets (see prelude.cl). Once for a launch.
  /// A driver may spend 0.3 us on each handle that is not null, repeated or not.
  Launch& bundle(const std::vector<Slot>& slots);

  /// Appends an image1d_buffer_t over the whole buffer that `slot` lies in, whose pixels are four numbers of
  /// `type`. Once for a launch.
  Launch& image(Slot slot, DataType type);

  /// Runs at least `items` work-items along up to three axes, in whole groups of size `group`.
  /// No items means that nothing is enqueued. It fails if the device has no room for such a group.
  Launch& over(Counts items, Counts group);
  /// The same along one axis, for a kernel whose work-items do not cooperate.
  Launch& over(std::int64_t items) { return over({items}, {group_size(128)}); }
  /// For a copy: nothing is enqueued in a run in which the two are the same memory.
  Launch& unless_same(Slot from, Slot to);
  /// Gives its multiply-adds, by which a long launch is cut into slices along the first axis. Such a kernel
  /// finds its place by get_global_id or GROUP_INDEX (see prelude.cl).
  Launch& costs(double work);
  /// Its predicted time, by which a batcher tells whether the host is ahead of the device.
  Launch& lasts(double nanoseconds);
  /// Names constants among its arguments that it reads once, which a batcher may send for earlier.
  Launch& streams(Buffer start, std::int64_t bytes);
  /// Keeps it out of batches.
  Launch& mark_long(bool is_long);

  /// The largest power of two up to `wanted` that this kernel can have as a one-axis work-group.
  std::int64_t group_size(std::size_t wanted) const;

  /// The largest work-group that this compiled kernel allows, which may be below the device's.
  std::size_t max_group_size() const;

  const Command& command() const { return command_; }
  const Status& status() const { return status_; }
  Status enqueue(Queue& queue, const StepBuffers& buffers);

 private:
  struct SlotArgument {
    Slot slot;
    cl_uint position = 0;
    Buffer current;
  };

  struct ImageArgument : SlotArgument {
    DataType type = DataType::f32;
    Shared<cl_mem> image;
  };

  void add(Slot slot);
  void add(const std::optional<Slot>& slot) { slot ? add(*slot) : add(Buffer{}); }
  void add(Buffer address);
  void add(const Memory& memory) { add(memory.buffer); }
  void add_integer(std::int64_t value);
  void add_bytes(const void* value, std::size_t size);

  template <class T>
  void add(const T& value) {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_same_v<T, double>);
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      add_integer(static_cast<std::int64_t>(value));
    } else {
      add_bytes(&value, sizeof value);
    }
  }

  /// Makes room for the next argument, and gives its position.
  cl_uint declare(std::size_t size);
  cl_uint declare_handle();
  Status set(cl_uint position, const void* value, std::size_t size);
  Status set_address(cl_uint position, Buffer address);
  Status set_bundle(const StepBuffers& buffers, bool always);
  Status set_image(ImageArgument& argument, const StepBuffers& buffers);
  Status check_local_memory() const;
  void keep_first_failure(Status status);

  Context* context_;
  Command command_;
  Status status_;
  std::vector<std::uint16_t> places_;  ///< Of each argument, in the command's copy.
  std::vector<SlotArgument> slots_;
  std::vector<SlotArgument> bundle_;
  std::optional<ImageArgument> image_;
  std::optional<std::array<Slot, 2>> copied_;
  bool bundle_is_set_ = false;
  std::uint64_t epoch_ = 0;
};

}  // namespace inlay::detail::opencl
