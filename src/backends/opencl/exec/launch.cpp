#include "src/backends/opencl/exec/launch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>
#include <utility>

namespace inlay::detail::opencl {

constexpr std::size_t most_bundled = 12;

Buffer Slot::locate(const StepBuffers& buffers) const {
  switch (role) {
    case Role::input: return buffers.inputs[index] + skip;
    case Role::output: return buffers.outputs[index] + skip;
    case Role::scratch: return buffers.scratch + skip;
    case Role::fixed: break;
  }
  return buffer + skip;
}

cl_uint4 divisor(std::int64_t number) {
  // Granlund and Montgomery's round-up method; the multiplier's 33rd bit is the "+ n" in divide().
  const auto d = static_cast<std::uint64_t>(std::clamp<std::int64_t>(number, 1, INT32_MAX));
  const auto shift = static_cast<cl_uint>(std::bit_width(d - 1));
  const std::uint64_t multiplier = (((std::uint64_t{1} << shift) - d) << 32) / d + 1;
  return {{static_cast<cl_uint>(d), static_cast<cl_uint>(multiplier), shift, 0}};
}

Launch::Launch(Context& context, const Program& program, const char* kernel) : context_(&context) {
  const Api& api = context.api();
  cl_int code = CL_SUCCESS;
  command_.program = program;
  command_.name = kernel;
  command_.kernel =
      Handle<cl_kernel>(api.clCreateKernel(program.get(), kernel, &code), {api.clReleaseKernel});
  if (code != CL_SUCCESS) status_ = check(code, std::string("create the kernel ") + kernel);
}

void Launch::keep_first_failure(Status status) {
  if (status_.ok()) status_ = std::move(status);
}

void Launch::add(Slot slot) {
  slots_.push_back({slot, static_cast<cl_uint>(places_.size())});
  add(Buffer{});
}

void Launch::add(Buffer address) {
  const cl_uint position = declare_handle();
  declare(sizeof(cl_ulong));
  if (status_.ok()) status_ = set_address(position, address);
}

void Launch::add_integer(std::int64_t value) {
  if (!std::in_range<cl_int>(value)) {
    keep_first_failure(fail(ErrorCode::unsupported, "a size of ", value,
                            " is beyond the 32-bit indices of the OpenCL kernels"));
  }
  const auto narrow = static_cast<cl_int>(value);
  add_bytes(&narrow, sizeof narrow);
}

void Launch::add_bytes(const void* value, std::size_t size) {
  if (status_.ok()) status_ = set(declare(size), value, size);
}

cl_uint Launch::declare(std::size_t size) {
  places_.push_back(static_cast<std::uint16_t>(argument_place(command_.arguments.size(), size)));
  command_.arguments.resize(places_.back() + size);
  return static_cast<cl_uint>(places_.size() - 1);
}

cl_uint Launch::declare_handle() {
  const cl_uint position = declare(sizeof(cl_mem));
  command_.handle_places.push_back(places_.back());
  return position;
}

Status Launch::set(cl_uint position, const void* value, std::size_t size) {
  std::memcpy(command_.arguments.data() + places_[position], value, size);
  return check(context_->api().clSetKernelArg(command_.kernel.get(), position, size, value),
               "set a kernel's argument");
}

Status Launch::replace_last(std::span<const std::byte> value) {
  INLAY_TRY(status_);
  return set(static_cast<cl_uint>(places_.size() - 1), value.data(), value.size());
}

Status Launch::set_address(cl_uint position, Buffer address) {
  const cl_ulong offset = address.offset;
  INLAY_TRY(set(position, &address.handle, sizeof(cl_mem)));
  return set(position + 1, &offset, sizeof offset);
}

Launch& Launch::bundle(const std::vector<Slot>& slots) {
  if (slots.size() > most_bundled)
    keep_first_failure(fail(ErrorCode::internal, "a bundle has too many buffers"));
  for (const Slot& slot : slots) bundle_.push_back({slot, declare_handle()});
  declare(most_bundled * sizeof(cl_ulong));
  return *this;
}

Status Launch::set_bundle(const StepBuffers& buffers, bool always) {
  bool moved = always || !bundle_is_set_;
  for (SlotArgument& argument : bundle_) {
    const Buffer address = argument.slot.locate(buffers);
    moved |= std::exchange(argument.current, address) != address;
  }
  if (!moved) return {};
  bundle_is_set_ = false;
  std::array<cl_ulong, most_bundled> offsets{};
  for (std::size_t i = 0; i < bundle_.size(); ++i) {
    const Buffer address = bundle_[i].current;
    const void* handle = i > 0 && address.handle == bundle_[0].current.handle ? nullptr : address.handle;
    offsets[i] = address.offset;
    INLAY_TRY(set(bundle_[i].position, &handle, sizeof(cl_mem)));
  }
  INLAY_TRY(set(bundle_.back().position + 1, offsets.data(), sizeof offsets));
  bundle_is_set_ = true;
  return {};
}

Launch& Launch::image(Slot slot, DataType type) {
  image_ = {{slot, declare_handle()}, type};
  return *this;
}

Status Launch::set_image(ImageArgument& argument, const StepBuffers& buffers) {
  const Buffer address = argument.slot.locate(buffers);
  if (address.handle == argument.current.handle) return {};
  const Api& api = context_->api();
  std::size_t bytes = 0;
  INLAY_TRY(check(api.clGetMemObjectInfo(cl_memory(address), CL_MEM_SIZE, sizeof bytes, &bytes, nullptr),
                  "measure a buffer"));
  const cl_image_format format{
      CL_RGBA, static_cast<cl_channel_type>(argument.type == DataType::f16 ? CL_HALF_FLOAT : CL_FLOAT)};
  cl_image_desc layout{};
  layout.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
  layout.image_width = std::min(bytes / (4 * size_of(argument.type)), context_->device().max_image_pixels);
  layout.buffer = cl_memory(address);
  cl_int code = CL_SUCCESS;
  cl_mem image = api.clCreateImage(context_->handle(), CL_MEM_READ_ONLY, &format, &layout, nullptr, &code);
  INLAY_TRY(check(code, "make an image of a buffer"));
  argument.current = {};
  argument.image = Handle<cl_mem>(image, {api.clReleaseMemObject});
  INLAY_TRY(set(argument.position, &image, sizeof(cl_mem)));
  argument.current = address;
  return {};
}

Launch& Launch::over(Counts items, Counts group) {
  command_.grid.global = command_.grid.local = {1, 1, 1};
  std::copy(group.begin(), group.end(), command_.grid.local.begin());
  std::copy(items.begin(), items.end(), command_.grid.global.begin());
  const std::size_t size = command_.grid.local[0] * command_.grid.local[1] * command_.grid.local[2];
  bool fits = size <= max_group_size();
  for (std::size_t axis = 0; axis < command_.grid.global.size(); ++axis) {
    command_.grid.global[axis] = (command_.grid.global[axis] + command_.grid.local[axis] - 1) /
                                 command_.grid.local[axis] * command_.grid.local[axis];
    fits = fits && command_.grid.local[axis] <= context_->device().max_group_extent[axis];
  }
  if (!fits) {
    keep_first_failure(fail(ErrorCode::unsupported, "a work-group of ", size,
                            " is larger than the device allows the kernel ", command_.name));
  }
  keep_first_failure(check_local_memory());
  return *this;
}

Status Launch::check_local_memory() const {
  const DeviceProfile& device = context_->device();
  if (!command_.kernel || device.quirks.understates_local_memory) return {};
  cl_ulong bytes = 0;
  context_->api().clGetKernelWorkGroupInfo(command_.kernel.get(), device.id, CL_KERNEL_LOCAL_MEM_SIZE,
                                           sizeof bytes, &bytes, nullptr);
  if (bytes <= device.local_memory_bytes) return {};
  return fail(ErrorCode::unsupported, "the kernel ", command_.name, " needs ", bytes,
              " bytes of local memory, and the device has ", device.local_memory_bytes);
}

Launch& Launch::unless_same(Slot from, Slot to) {
  copied_ = {from, to};
  return *this;
}

Launch& Launch::costs(double work) {
  command_.work = work;
  return *this;
}

Launch& Launch::lasts(double nanoseconds) {
  command_.nanoseconds = nanoseconds;
  return *this;
}

Launch& Launch::streams(Buffer start, std::int64_t bytes) {
  command_.streamed.push_back({cl_memory(start), start.offset, static_cast<std::size_t>(bytes)});
  return *this;
}

Launch& Launch::mark_long(bool is_long) {
  command_.is_long = is_long;
  return *this;
}

std::int64_t Launch::group_size(std::size_t wanted) const {
  return static_cast<std::int64_t>(
      context_->device().group_size(std::min({wanted, largest_open_group, max_group_size()})));
}

std::size_t Launch::max_group_size() const {
  const DeviceProfile& device = context_->device();
  std::size_t size = device.max_group_size;
  if (command_.kernel && !device.quirks.understates_kernel_groups) {
    context_->api().clGetKernelWorkGroupInfo(command_.kernel.get(), device.id, CL_KERNEL_WORK_GROUP_SIZE,
                                             sizeof size, &size, nullptr);
  }
  return size;
}

Status Launch::enqueue(Queue& queue, const StepBuffers& buffers) {
  if (!status_.ok()) return status_;
  if (command_.grid.global[0] == 0 || command_.grid.global[1] == 0 || command_.grid.global[2] == 0) return {};
  if (copied_ && (*copied_)[0].locate(buffers) == (*copied_)[1].locate(buffers)) return {};
  if (queue.borrows(command_.kernel.get())) INLAY_TRY(queue.send_held());
  const std::uint64_t epoch = context_->buffer_epoch();
  for (SlotArgument& argument : slots_) {
    const Buffer address = argument.slot.locate(buffers);
    if (address == argument.current && epoch == epoch_) continue;
    argument.current = {};
    INLAY_TRY(set_address(argument.position, address));
    argument.current = address;
  }
  if (!bundle_.empty()) INLAY_TRY(set_bundle(buffers, epoch != epoch_));
  if (image_) INLAY_TRY(set_image(*image_, buffers));
  epoch_ = epoch;
  return queue.launch(command_);
}

}  // namespace inlay::detail::opencl
