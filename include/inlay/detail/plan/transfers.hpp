#pragma once

#include <cstring>

#include <inlay/detail/plan/plan.hpp>

namespace inlay::detail {

/// Starts a copy within one space, or between the host and a device. A download is complete after a wait.
inline Status transfer(const Streams& streams, Space to_space, Buffer to, Space from_space, Buffer from,
                       std::size_t bytes) {
  if (bytes == 0) return {};
  if (from_space == host_space && to_space == host_space) {
    std::memmove(to.host(), from.host(), bytes);
    return {};
  }
  if (from_space == host_space) return streams[to_space - 1]->upload(to, from.host(), bytes);
  if (to_space == host_space) return streams[from_space - 1]->download(to.host(), from, bytes);
  return streams[to_space - 1]->copy(to, from, bytes);
}

class TransferStep final : public Step {
 public:
  TransferStep(const Streams& streams, Space to, Space from, std::size_t bytes)
      : streams_(streams), to_(to), from_(from), bytes_(bytes) {}

  Status run(const StepBuffers& buffers) override {
    return transfer(streams_, to_, buffers.outputs[0], from_, buffers.inputs[0], bytes_);
  }

 private:
  const Streams& streams_;
  Space to_;
  Space from_;
  std::size_t bytes_;
};

class WaitStep final : public Step {
 public:
  explicit WaitStep(Stream& stream) : stream_(stream) {}
  Status run(const StepBuffers& /*buffers*/) override { return stream_.wait(); }

 private:
  Stream& stream_;
};

}  // namespace inlay::detail
