#include "src/opencl/launch.hpp"

#include <algorithm>
#include <bit>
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
  kernel_ = Handle<cl_kernel>(api.clCreateKernel(program.get(), kernel, &code), {api.clReleaseKernel});
  if (code != CL_SUCCESS) status_ = check(code, std::string("create the kernel ") + kernel);
}

void Launch::keep_first_failure(Status status) {
  if (status_.ok()) status_ = std::move(status);
}

void Launch::add(Slot slot) {
  slots_.push_back({slot, next_position_});
  add(Buffer{});
}

void Launch::add(Buffer address) {
  if (status_.ok()) status_ = set_address(next_position_, address);
  next_position_ += 2;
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
  if (!status_.ok()) return;
  status_ = check(context_->api().clSetKernelArg(kernel_.get(), next_position_++, size, value),
                  "set a kernel's argument");
}

Status Launch::set_address(cl_uint position, Buffer address) {
  const Api& api = context_->api();
  const cl_ulong offset = address.offset;
  INLAY_TRY(check(api.clSetKernelArg(kernel_.get(), position, sizeof(cl_mem), &address.handle),
                  "set a kernel's buffer"));
  return check(api.clSetKernelArg(kernel_.get(), position + 1, sizeof offset, &offset),
               "set a buffer's offset");
}

Launch& Launch::bundle(const std::vector<Slot>& slots) {
  if (slots.size() > most_bundled)
    keep_first_failure(fail(ErrorCode::internal, "a bundle has too many buffers"));
  for (const Slot& slot : slots) bundle_.push_back({slot, next_position_++});
  ++next_position_;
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
  const Api& api = context_->api();
  std::array<cl_ulong, most_bundled> offsets{};
  for (std::size_t i = 0; i < bundle_.size(); ++i) {
    const Buffer address = bundle_[i].current;
    const void* handle = i > 0 && address.handle == bundle_[0].current.handle ? nullptr : address.handle;
    offsets[i] = address.offset;
    INLAY_TRY(check(api.clSetKernelArg(kernel_.get(), bundle_[i].position, sizeof(cl_mem), &handle),
                    "set a kernel's buffer"));
  }
  INLAY_TRY(
      check(api.clSetKernelArg(kernel_.get(), bundle_.back().position + 1, sizeof offsets, offsets.data()),
            "set a kernel's offsets"));
  bundle_is_set_ = true;
  return {};
}

Launch& Launch::over(Counts items, Counts group) {
  global_ = local_ = {1, 1, 1};
  std::copy(group.begin(), group.end(), local_.begin());
  std::copy(items.begin(), items.end(), global_.begin());
  bool fits = local_[0] * local_[1] * local_[2] <= max_group_size();
  for (std::size_t axis = 0; axis < global_.size(); ++axis) {
    global_[axis] = (global_[axis] + local_[axis] - 1) / local_[axis] * local_[axis];
    fits = fits && local_[axis] <= context_->device().max_group_extent[axis];
  }
  if (!fits)
    keep_first_failure(fail(ErrorCode::unsupported, "a work-group is larger than the device allows"));
  return *this;
}

std::int64_t Launch::group_size(std::size_t wanted) const {
  return static_cast<std::int64_t>(context_->device().group_size(std::min(wanted, max_group_size())));
}

std::size_t Launch::max_group_size() const {
  const Hardware& device = context_->device();
  std::size_t size = device.max_group_size;
  // NVIDIA's driver answers 256 for every kernel, though it runs larger groups.
  if (kernel_ && device.compute_capability == 0) {
    context_->api().clGetKernelWorkGroupInfo(kernel_.get(), device.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof size,
                                             &size, nullptr);
  }
  return size;
}

Status Launch::enqueue(Queue& queue, const StepBuffers& buffers) {
  if (!status_.ok()) return status_;
  if (global_[0] == 0 || global_[1] == 0 || global_[2] == 0) return {};
  const std::uint64_t epoch = context_->buffer_epoch();
  for (SlotArgument& argument : slots_) {
    const Buffer address = argument.slot.locate(buffers);
    if (address == argument.current && epoch == epoch_) continue;
    argument.current = {};
    INLAY_TRY(set_address(argument.position, address));
    argument.current = address;
  }
  if (!bundle_.empty()) INLAY_TRY(set_bundle(buffers, epoch != epoch_));
  epoch_ = epoch;
  return queue.launch(kernel_.get(), global_, local_);
}

}  // namespace inlay::detail::opencl
