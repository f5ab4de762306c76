#include "src/backends/opencl/variants/subgroups.hpp"

#include <bit>

#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {
namespace {

// Teams of every size, and so both smaller and larger than a subgroup.
Result<bool> agrees_with_portable(Context& context) {
  const Source source = Source("team.cl").file("team_trial.cl").option(context.device().subgroup_options);
  INLAY_ASSIGN(const Program program, context.program(source));
  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context.shared_from_this()));
  const std::int64_t group = Launch(context, program, "add_in_teams").group_size(largest_open_group);
  const std::int64_t count = group * static_cast<int>(std::bit_width(static_cast<std::uint64_t>(group)));
  INLAY_ASSIGN(const Operand x, trial->upload(made_up_numbers(count, 1), DataType::f32));
  INLAY_ASSIGN(const Operand differences, trial->upload(std::vector<float>(count, 1), DataType::f32));
  LaunchStep step(trial->stream());
  step.add(program, "add_in_teams").args(x.slot, differences.slot).over({count}, {group});
  INLAY_TRY(trial->run(step));
  return trial->agree(differences, std::vector<float>(count, 0), 0);
}

}  // namespace

Source with_subgroups(Context& context, Source source) {
  const std::string& options = context.device().subgroup_options;
  const auto trial = [&] {
    const Result<bool> agrees = agrees_with_portable(context);
    return agrees && *agrees;
  };
  if (!options.empty() && context.passes("teams in subgroups", trial)) source.option(options);
  return source;
}

}  // namespace inlay::detail::opencl
