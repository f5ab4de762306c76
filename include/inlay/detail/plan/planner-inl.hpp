#pragma once

#include <map>
#include <unordered_map>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/plan/plan_writer.hpp>
#include <inlay/detail/support/activity_frame.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/interruption.hpp>
#include <inlay/ops/movement.hpp>

namespace inlay::detail {

/// Decides where each value of a stage lives: as a view, over a dead input, inside a concatenation, in the
/// caller's memory, or on its own in an arena.
class Planner {
 public:
  explicit Planner(const PlanRequest& request)
      : request_(request), graph_(request.program.graph), values_(request.values), writer_(request) {}

  Result<std::unique_ptr<Plan>> plan() {
    const Stage& stage = request_.stage;
    for (const Task& task : stage.tasks) {
      for (std::size_t i = 0; i < task.inputs.size(); ++i) {
        if (task.inputs[i] != no_value) states_[task.inputs[i]].readers.push_back({&task, i});
      }
    }
    for (const ValueId output : stage.outputs) states_[output].leaves = true;
    for (const Task& task : stage.tasks) note_interleaved_parts(task);
    for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
      const TensorInfo& input = values_[stage.inputs[i]];
      const int root =
          writer_.add_root({request_.input_spaces[i], input.view().bytes(), writer_.plan().input_base(i)});
      define(stage.inputs[i], {root, input.type, Layout::dense(input.shape)});
    }
    for (const Task& task : stage.tasks) INLAY_TRY(plan_task(task));
    for (std::size_t i = 0; i < stage.outputs.size(); ++i) INLAY_TRY(deliver(i));
    return writer_.finish();
  }

 private:
  /// A value's elements within a root.
  struct Place {
    int root = -1;
    DataType type = DataType::f32;
    Layout layout;

    Spot spot() const { return {root, static_cast<std::size_t>(layout.offset) * size_of(type)}; }
    std::size_t bytes() const { return static_cast<std::size_t>(layout.shape.count()) * size_of(type); }
  };
  struct Reader {
    const Task* task;
    std::size_t input;
  };
  struct State {
    Place place;
    std::vector<Reader> readers;
    bool leaves = false;
    /// The step that can write it with gaps between its rows.
    const Task* gapped_writer = nullptr;
    /// The concatenation whose rows it is written into, and where in each.
    const Task* whole = nullptr;
    std::int64_t first_column = 0;
  };

  Space space_of(const Task& task) const { return request_.engines[task.engine].space; }
  Root& root_of(const Place& place) { return writer_.root_of(place.spot()); }
  const Node& main_node(const Task& task) const { return graph_.nodes[task.main_node]; }
  bool is_copy(const Task& task) const {
    return task.nodes.size() == 1 && main_node(task).op.kind() == OpKind::strided;
  }
  DataType stored_type(const Task& task, std::size_t output) const {
    return task.storage.empty() ? graph_[task.outputs[output]].type : task.storage[output];
  }

  void define(ValueId value, const Place& place) {
    State& state = states_[value];
    state.place = place;
    root_of(place).pending_reads += std::ssize(state.readers) + (state.leaves ? 1 : 0);
  }

  Place fresh(Space space, DataType type, const Shape& shape) {
    Place place{-1, type, Layout::dense(shape)};
    place.root = writer_.add_root({space, place.bytes()});
    return place;
  }

  Place constant_place(Space space, const Memory& memory, DataType type, const Shape& shape) {
    return {writer_.add_constant(space, memory), type, Layout::dense(shape)};
  }

  /// Where a value was made. Constants and the results of shape arithmetic get their place on first use.
  Result<Place> home(ValueId value) {
    if (states_[value].place.root >= 0) return states_[value].place;
    const TensorInfo& known = values_[value];
    if (!known.is_constant())
      return fail(ErrorCode::internal, "no step writes value ", value, " '", graph_[value].name, '\'');
    const std::size_t bytes = known.view().bytes();
    if (!graph_[value].is_constant()) writer_.plan().constant_bytes += bytes;
    define(value, constant_place(host_space, {{const_cast<void*>(known.data.get())}, bytes, known.data},
                                 known.type, known.shape));
    return states_[value].place;
  }

  /// The value within `space`, copied there once if it was made elsewhere.
  Result<Place> in_space(ValueId value, Space space) {
    if (const auto copy = copies_.find({value, space}); copy != copies_.end()) return copy->second;
    if (const auto found = request_.program.resident.find({value, space});
        found != request_.program.resident.end()) {
      return copies_[{value, space}] =
                 constant_place(space, found->second, values_[value].type, values_[value].shape);
    }
    INLAY_ASSIGN(Place source, home(value));
    if (root_of(source).space == space) return source;
    if (root_of(source).constant && root_of(source).space == host_space) {
      const Buffer from = writer_.plan().bases[root_of(source).base] + source.spot().offset;
      INLAY_ASSIGN(const Memory memory, request_.engines.upload(space, from.host(), source.bytes()));
      writer_.plan().constant_bytes += source.bytes();
      return copies_[{value, space}] = constant_place(space, memory, source.type, source.layout.shape);
    }
    if (space != host_space) {
      INLAY_ASSIGN(source, in_space(value, host_space));
    }
    return copies_[{value, space}] = copy_of(source, space);
  }

  /// A copy may be read again at any time, so nothing is ever placed over it.
  Place copy_of(const Place& source, Space space) {
    const Place copy = fresh(space, source.type, source.layout.shape);
    root_of(copy).pending_reads = any_count;
    writer_.add_transfer(copy.spot(), source.spot(), source.bytes());
    return copy;
  }

  void finish_reading(const Task& task) {
    for (const ValueId input : task.inputs) {
      if (input != no_value && states_[input].place.root >= 0) --root_of(states_[input].place).pending_reads;
    }
  }

  Status plan_task(const Task& task) {
    Status planned = task.is_view() ? plan_view(task) : is_copy(task) ? plan_copy(task) : plan_unit(task);
    if (!planned) {
      gather_inputs(main_node(task), values_, node_inputs_);
      return blame(planned, main_node(task), node_inputs_);
    }
    finish_reading(task);
    return {};
  }

  Status plan_view(const Task& task) {
    INLAY_ASSIGN(Place place, home(task.inputs[0]));
    const TensorInfo& output = values_[task.outputs[0]];
    const std::optional<Layout> layout = place.layout.reshaped(output.shape);
    if (!layout) return fail(ErrorCode::internal, "a reshape met strides that it cannot keep");
    const bool narrowed = place.type != values_[task.inputs[0]].type;
    define(task.outputs[0], {place.root, narrowed ? place.type : output.type, *layout});
    return {};
  }

  bool is_aligned(const Place& place) {
    const Space space = root_of(place).space;
    return space == host_space ||
           writer_.outermost(place.spot()).offset % request_.engines.device(space).alignment() == 0;
  }

  /// Whether every reader of `value`, through any reshapes, can take it as `layout` in `space`.
  bool can_stay_strided(ValueId value, const Layout& layout, Space space, int depth = 0) {
    constexpr int deepest = 16;
    if (states_[value].leaves || depth == deepest) return false;
    for (const auto& [task, input] : states_[value].readers) {
      if (task->is_view()) {
        const std::optional<Layout> reshaped = layout.reshaped(values_[task->outputs[0]].shape);
        if (!reshaped || !can_stay_strided(task->outputs[0], *reshaped, space, depth + 1)) return false;
      } else if (space_of(*task) != space ||
                 !(is_copy(*task) || task->kernel->reads_strided(input, layout))) {
        return false;
      }
    }
    return true;
  }

  Status plan_copy(const Task& task) {
    const Node& node = main_node(task);
    const ValueId output = task.outputs[0];
    const Shape& shape = values_[output].shape;
    if (shape.count() == 0) {
      define(output, fresh(space_of(task), stored_type(task, 0), shape));
      return {};
    }
    // A broadcast view takes no memory, but walking one that no memory could hold would never end.
    constexpr std::size_t always_walked_bytes = std::size_t{1} << 28;
    if (const std::size_t bytes = values_[output].view().bytes(); bytes > always_walked_bytes)
      INLAY_TRY(request_.engines.check_limit(bytes, 0));
    INLAY_ASSIGN(Place source, in_space(task.inputs[0], space_of(task)));
    gather_inputs(node, values_, node_inputs_);
    source.layout = node.op.view({node_inputs_}, source.layout, shape);
    if (source.type == stored_type(task, 0) &&
        (source.layout.is_dense() ? is_aligned(source)
                                  : can_stay_strided(output, source.layout, space_of(task)))) {
      define(output, source);
      return {};
    }
    std::vector<Place> inputs(task.inputs.size());
    inputs[0] = source;
    return add_kernel_step(task, inputs);
  }

  Status plan_unit(const Task& task) {
    if (is_concat(task) && states_[task.inputs[0]].whole == &task) {
      define(task.outputs[0], states_[task.outputs[0]].place);
      return {};
    }
    std::vector<Place> inputs(task.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (task.inputs[i] == no_value) continue;
      INLAY_ASSIGN(inputs[i], in_space(task.inputs[i], space_of(task)));
      if (!task.reads_past_inputs || space_of(task) != host_space) continue;
      const Root& root = root_of(inputs[i]);
      if (root.base != Root::in_arena && !root.constant && inputs[i].layout.is_dense())
        inputs[i] = copy_of(inputs[i], host_space);
      root_of(inputs[i]).read_past = true;
    }
    return concatenate_in_place(task, inputs) ? Status() : add_kernel_step(task, inputs);
  }

  bool fills_arena_root(const Place& place) {
    const Root& root = root_of(place);
    return root.base == Root::in_arena && place.layout.is_dense() && root.bytes == place.bytes();
  }

  bool is_concat(const Task& task) const {
    return task.nodes.size() == 1 && main_node(task).op.is<op::Concat>() &&
           task.inputs == main_node(task).inputs;
  }

  /// Finds the concatenations along the last axis whose parts can all be written straight into their rows.
  void note_interleaved_parts(const Task& task) {
    if (task.is_view() || task.outputs.empty() || task.outputs[0] == no_value) return;
    if (task.kernel->leaves_row_gaps()) states_[task.outputs[0]].gapped_writer = &task;
    if (!is_concat(task)) return;
    const Shape& shape = values_[task.outputs[0]].shape;
    const std::int64_t axis = main_node(task).op.as<op::Concat>()->axis;
    const DataType type = stored_type(task, 0);
    const auto can_be_written = [&](ValueId part) {
      constexpr std::size_t row_alignment = 16;
      const State& state = states_[part];
      const auto width = static_cast<std::size_t>(values_[part].shape.back());
      return state.gapped_writer != nullptr && state.readers.size() == 1 && !state.leaves &&
             space_of(*state.gapped_writer) == space_of(task) &&
             stored_type(*state.gapped_writer, 0) == type && width != 0 &&
             width * size_of(type) % row_alignment == 0;
    };
    if ((axis != -1 && axis != shape.rank() - 1) || shape.count() <= shape.back() ||
        !std::all_of(task.inputs.begin(), task.inputs.end(), can_be_written)) {
      return;
    }
    std::int64_t column = 0;
    for (const ValueId part : task.inputs) {
      states_[part].whole = &task;
      states_[part].first_column = std::exchange(column, column + values_[part].shape.back());
    }
  }

  /// The columns of its concatenation that a part takes. The first part to ask makes room for the whole.
  Place place_in_whole(ValueId part) {
    const Task& concat = *states_[part].whole;
    Place& whole = states_[concat.outputs[0]].place;
    if (whole.root < 0)
      whole = fresh(space_of(concat), stored_type(concat, 0), values_[concat.outputs[0]].shape);
    return {whole.root, whole.type, {values_[part].shape, whole.layout.strides, states_[part].first_column}};
  }

  /// Has the producers of a concatenation's parts write straight into it, where the parts are contiguous.
  bool concatenate_in_place(const Task& task, const std::vector<Place>& parts) {
    if (!is_concat(task)) return false;
    const auto* concat = main_node(task).op.as<op::Concat>();
    const Shape& shape = values_[task.outputs[0]].shape;
    if (shape.count(0, static_cast<int>(concat->axis < 0 ? concat->axis + shape.rank() : concat->axis)) != 1)
      return false;
    const Space space = space_of(task);
    const std::size_t alignment = space == host_space ? 1 : request_.engines.device(space).alignment();
    std::set<int> roots;
    for (const Place& part : parts) {
      if (!fills_arena_root(part) || part.type != stored_type(task, 0) || part.bytes() % alignment != 0 ||
          !roots.insert(writer_.outermost(part.spot()).root).second) {
        return false;
      }
    }
    const Place whole = fresh(space, stored_type(task, 0), shape);
    std::size_t offset = 0;
    for (const Place& part : parts) {
      writer_.nest(writer_.outermost(part.spot()).root, {whole.root, offset});
      offset += part.bytes();
    }
    define(task.outputs[0], whole);
    return true;
  }

  Status add_kernel_step(const Task& task, const std::vector<Place>& inputs) {
    std::vector<Argument> arguments(inputs.size() + task.outputs.size());
    std::vector<Spot> spots(arguments.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].root < 0) continue;
      const Layout& layout = inputs[i].layout;
      const bool dense = layout.is_dense();
      // A view that is dense but starts off the device's alignment counts as strided.
      arguments[i] = {inputs[i].type, layout.shape, dense ? dense_strides(layout.shape) : layout.strides,
                      values_[task.inputs[i]].quantization.get(), dense && is_aligned(inputs[i])};
      spots[i] = inputs[i].spot();
    }
    const std::span<Argument> outputs = std::span(arguments).subspan(inputs.size());
    bool writes = false;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (task.outputs[i] == no_value) continue;
      const TensorInfo& output = values_[task.outputs[i]];
      outputs[i] = {stored_type(task, i), output.shape, dense_strides(output.shape),
                    output.quantization.get()};
      writes |= output.shape.count() != 0;
      // Before the kernel sees it, since kernels make tables that grow with their outputs.
      const auto bytes = static_cast<std::size_t>(output.shape.count()) * size_of(outputs[i].type);
      INLAY_TRY(request_.engines.check_limit(bytes, 0));
    }
    Place part;
    if (writes && task.outputs[0] != no_value && states_[task.outputs[0]].whole != nullptr) {
      part = place_in_whole(task.outputs[0]);
      outputs[0].strides = part.layout.strides;
      outputs[0].dense = false;
    }

    std::unique_ptr<Step> step;
    if (writes) {
      const OperatorScope named(request_.program.graph.nodes[task.main_node].name, task.op);
      auto planned = task.kernel->plan(
          {std::span(arguments).first(inputs.size()), outputs, *request_.streams[task.engine], values_});
      INLAY_TRY(check_interruption());
      if (!planned) request_.fault.engine = task.engine;
      INLAY_ASSIGN(step, std::move(planned));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (task.outputs[i] == no_value) continue;
      Place place{i == 0 && step ? reusable_root(*step, inputs, outputs[0]) : -1, outputs[i].type,
                  Layout::dense(outputs[i].shape)};
      if (i == 0 && part.root >= 0) place = part;
      if (place.root < 0) place = fresh(space_of(task), outputs[i].type, outputs[i].shape);
      define(task.outputs[i], place);
      spots[inputs.size() + i] = place.spot();
    }
    if (step) {
      writer_.add_step(std::move(step), record_of(task, outputs), space_of(task),
                       std::span(spots).first(inputs.size()), std::span(spots).subspan(inputs.size()));
    }
    return {};
  }

  int reusable_root(const Step& step, const std::vector<Place>& inputs, const Argument& output) {
    for (std::size_t i = 0; i < std::min<std::size_t>(inputs.size(), 32); ++i) {
      const Place& input = inputs[i];
      if (((step.reusable_inputs >> i) & 1U) == 0 || input.root < 0) continue;
      if (fills_arena_root(input) && root_of(input).pending_reads == 1 &&
          input.layout.shape.count() == output.count() && size_of(input.type) == size_of(output.type)) {
        return writer_.outermost(input.spot()).root;
      }
    }
    return -1;
  }

  StepRecord record_of(const Task& task, std::span<const Argument> outputs) {
    StepRecord record{&task, task.op, task.engine};
    for (const Argument& output : outputs) {
      record.outputs.emplace_back(output.type, output.shape, nullptr);
      record.bytes += static_cast<double>(record.outputs.back().bytes());
    }
    record.row_gap = outputs[0].row_gap();
    if (is_copy(task)) {
      record.bytes *= 2;
      return record;
    }
    for (const NodeId id : task.nodes) {
      const Node& node = graph_.nodes[id];
      gather_inputs(node, values_, node_inputs_);
      if (node.op.kind() != OpKind::reshape)
        record.operations += node.op.operations({node_inputs_}, values_[node.outputs[0]].shape);
      for (const ValueId input : node.inputs) {
        // Weights that were packed are no argument of the step, but it reads them all the same.
        const auto state = input == no_value ? states_.end() : states_.find(input);
        if (state != states_.end() && state->second.place.root >= 0) {
          if (!is_written_by(task, input)) record.bytes += static_cast<double>(state->second.place.bytes());
        } else if (input != no_value && !is_written_by(task, input)) {
          record.bytes += static_cast<double>(values_[input].view().bytes());
        }
      }
    }
    return record;
  }

  bool is_written_by(const Task& task, ValueId value) const {
    // Values are numbered in the order of the nodes that write them.
    const auto node = std::partition_point(task.nodes.begin(), task.nodes.end(), [&](NodeId id) {
      return graph_.nodes[id].outputs.back() < value;
    });
    return node != task.nodes.end() && graph_.nodes[*node].outputs.front() <= value;
  }

  /// Has the stage's output written straight to where the caller wants it, or else copied there.
  Status deliver(std::size_t index) {
    const ValueId value = request_.stage.outputs[index];
    const Space space = request_.output_spaces[index];
    const std::size_t base = writer_.plan().input_base(request_.stage.inputs.size() + index);
    writer_.plan().output_shapes.push_back(values_[value].shape);
    INLAY_ASSIGN(const Place place, in_space(value, space));
    if (fills_arena_root(place) && !root_of(place).read_past) {
      root_of(place).base = base;
    } else {
      writer_.add_transfer({writer_.add_root({space, place.bytes(), base})}, place.spot(), place.bytes());
    }
    return {};
  }

  const PlanRequest& request_;
  const Graph& graph_;
  std::span<TensorInfo> values_;
  PlanWriter writer_;
  std::unordered_map<ValueId, State> states_;
  std::map<std::pair<ValueId, Space>, Place> copies_;
  std::vector<const TensorInfo*> node_inputs_;
};

INLAY_INLINE Result<std::unique_ptr<Plan>> plan_stage(const PlanRequest& request) {
  return Planner(request).plan();
}

}  // namespace inlay::detail
