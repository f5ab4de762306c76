#include "src/backends/opencl/nvidia/chain_program.hpp"

#include <map>

#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/log.hpp>

#include "src/backends/opencl/nvidia/splicer.hpp"

namespace inlay::detail::opencl {

void ChainProgram::settle(Context& context, const std::vector<KernelName>& kernels) {
  const auto later = [this, &context, kernels] { return settle_now(context, kernels, true), Status(); };
  if (background_ == nullptr || kernels.empty() || !background_->defer("chain", later))
    settle_now(context, kernels, false);
}

void ChainProgram::rehearse(Context& context, const std::vector<KernelName>& kernels) const {
  if (background_ == nullptr || !background_->is_driver_slow()) ChainProgram().settle(context, kernels);
}

void ChainProgram::settle_now(Context& context, const std::vector<KernelName>& kernels, bool aside) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || is_settled()) return;
  outcome_ = guarded([&] { return build(context, kernels, aside); });
  settled_.store(true, std::memory_order_release);
}

Status ChainProgram::build(Context& context, const std::vector<KernelName>& kernels, bool aside) {
  Splicer splicer;
  std::vector<Member> members;
  std::vector<std::size_t> local_bytes;
  // In an order of their own, so that a stored program serves whatever order a run meets them in.
  std::map<std::pair<std::string, std::string_view>, KernelName> sorted;
  for (const KernelName& kernel : kernels) {
    INLAY_ASSIGN(std::string ptx, context.programs().binary_of(kernel.program));
    sorted.emplace(std::pair(std::move(ptx), kernel.name), kernel);
  }
  for (const auto& [key, kernel] : sorted) {
    const Result<Splicer::Added> added = splicer.add(key.first, kernel.name);
    if (!added) {
      log_line(LogLevel::debug, "the kernel ", kernel.name, " stays out of chains: ", added.error().message);
      continue;
    }
    members.push_back({kernel, static_cast<std::uint32_t>(members.size()), 1, added->packing});
    local_bytes.push_back(added->local_bytes);
  }
  if (members.empty()) return {};
  for (Member& member : members) {
    const std::size_t bytes = std::max<std::size_t>(local_bytes[member.number], 1);
    if (bytes <= most_sharing_bytes) member.most_per_task = splicer.local_bytes() / bytes;
  }
  INLAY_ASSIGN(program_, context.programs().get_binary(splicer.finish(context.device().compute_units),
                                                       "spliced kernels", aside));
  members_ = std::move(members);
  return {};
}

const ChainProgram::Member* ChainProgram::find(const Program& program, std::string_view name) const {
  for (const Member& member : members_) {
    if (member.kernel.program == program && member.kernel.name == name) return &member;
  }
  return nullptr;
}

}  // namespace inlay::detail::opencl
