// Convolutions and pools, and the two layers that onnx_forms.h spells with them.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/shape.h"
#include "exchange/onnx_forms.h"
#include "exchange/onnx_translation.h"

namespace rectifier::exchange::onnx {
namespace {

using Pending = Flow::Pending;
using model::PoolKind;

/// How a window moves along one side of a map.
struct Sweep {
  int side = 0;
  int size = 0;
  int stride = 1;
  int before = 0;  ///< the padding
  int after = 0;

  /// A last, partial window must start inside the map.
  int windows(bool round_up) const {
    const int slack = side + before + after - size + (round_up ? stride - 1 : 0);
    if (slack < 0) return 0;
    return (round_up ? std::min(slack, side + before - 1) : slack) / stride + 1;
  }

  /// Whether even padding, as our layers have it, gives that many windows.
  bool evenly_gives(int count, bool round_up) const {
    return Sweep{side, size, stride, before, before}.windows(round_up) == count;
  }

  bool covers_all() const { return size == side && before == 0 && after == 0; }
};

using Sweeps = std::array<Sweep, 2>;

Sweeps read_sweeps(const Step& step, const Flow& input, const Integers& kernel) {
  const Integers strides = step.node.attribute("strides", Integers{1, 1});
  const Integers pads = step.node.attribute("pads", Integers(4, 0));
  const auto automatic = step.node.attribute<std::string>("auto_pad", "NOTSET");
  if (kernel.size() != 2 || strides.size() != 2 || pads.size() != 4)
    refuse("its window is not two-dimensional");
  if (step.node.attribute("dilations", Integers{1, 1}) != Integers{1, 1}) refuse("it is dilated");
  Sweeps sweeps;
  for (size_t axis = 0; axis < 2; ++axis) {
    Sweep& sweep =
        sweeps[axis] = {narrowed(input.dimensions[2 + axis]), narrowed(kernel[axis]),
                        narrowed(strides[axis]), narrowed(pads[axis]), narrowed(pads[2 + axis])};
    if (std::min(sweep.size, sweep.stride) < 1 || std::min(sweep.before, sweep.after) < 0) {
      refuse("it has a size, stride or pad below the least");
    }
    if (automatic.starts_with("SAME")) {
      const int total = std::max(
          (divide_up(sweep.side, sweep.stride) - 1) * sweep.stride + sweep.size - sweep.side, 0);
      sweep.before = (total + (automatic == "SAME_LOWER" ? 1 : 0)) / 2;
      sweep.after = total - sweep.before;
    }
    sweep.side -= 2 * input.pad;
    sweep.before += input.pad;
    sweep.after += input.pad;
  }
  return sweeps;
}

void require_square(const Sweeps& sweeps) {
  const auto& [rows, columns] = sweeps;
  if (rows.size != columns.size || rows.stride != columns.stride || rows.before != columns.before) {
    refuse("its window, stride or pad is not square");
  }
}

[[noreturn]] void refuse_uneven() { refuse("it pads one end of the map more than the other"); }

Value convolution(const Step& step) {
  const Flow& input = step.map(0, Pending::pad);
  const Tensor& weights = step.constant(1);
  if (weights.dimensions.size() != 4) refuse("its window is not two-dimensional");
  const Sweeps sweeps = read_sweeps(step, input, {weights.dimensions[2], weights.dimensions[3]});
  require_square(sweeps);
  for (const Sweep& sweep : sweeps) {
    if (!sweep.evenly_gives(sweep.windows(false), false)) refuse_uneven();
  }
  Draft::Parameters parameters{weights.floats()};
  if (step.has(2)) parameters.push_back(step.constant(2).floats());
  const model::Convolution layer{
      narrowed(weights.dimensions[0]),         sweeps[0].size, sweeps[0].stride, sweeps[0].before,
      narrowed(step.node.integer("group", 1)), step.has(2)};
  return step.add(layer, {input}, std::move(parameters));
}

/// The number of bins, if the windows over the gathered rows and columns are a pyramid level's.
int level_of_gathered(const Step& step, const Flow& input, const Sweeps& sweeps) {
  const int bins = sweeps[0].windows(false);
  const auto matches = [&](const Sweep& sweep, const Integers& gathered, int side) {
    return sweep.size == sweep.stride && sweep.before + sweep.after == 0 &&
           sweep.side == bins * sweep.size && gathered == bin_positions(side, bins);
  };
  if (bins > model::limits::spp_bins || !matches(sweeps[0], input.rows, step.shape(input).height) ||
      !matches(sweeps[1], input.columns, step.shape(input).width)) {
    refuse("it follows a Gather, and is not a level of a spatial pyramid");
  }
  return bins;
}

/// Caffe rounds the number of windows up, which its converters write as more padding at the end.
bool rounds_up(const Sweeps& sweeps, bool ceil_mode) {
  const bool likely =
      ceil_mode || sweeps[0].after > sweeps[0].before || sweeps[1].after > sweeps[1].before;
  for (const bool round_up : {likely, !likely}) {
    const auto fits = [&](const Sweep& sweep) {
      return sweep.evenly_gives(sweep.windows(ceil_mode), round_up);
    };
    if (std::ranges::all_of(sweeps, fits)) return round_up;
  }
  refuse_uneven();
}

Flow pool(const Step& step, PoolKind kind) {
  const Flow& input = step.map(0, kind == PoolKind::max ? Pending::gather : Pending::pad);
  const Sweeps sweeps = read_sweeps(step, input, step.node.attribute("kernel_shape", Integers{}));
  const auto& [rows, columns] = sweeps;
  if (input.pending == Pending::gather) {
    const int bins = level_of_gathered(step, input, sweeps);
    return {step.add(model::Spp{{bins}}, {input}).node,
            {step.translation.batch, step.shape(input).channels, bins, bins}};
  }
  const auto trivial = [](const Sweep& sweep) {
    return sweep.size == 1 && sweep.stride == 1 && sweep.before + sweep.after == 0;
  };
  if (std::ranges::all_of(sweeps, trivial)) return input;
  const bool plain_max =
      kind == PoolKind::max && rows.size == columns.size && rows.size <= model::Pool::max_size;
  if (rows.covers_all() && columns.covers_all() && !plain_max)
    return step.add(model::GlobalPool{kind}, {input});
  require_square(sweeps);
  const bool counts_own =
      kind == PoolKind::average && step.node.integer("count_include_pad", 0) != 0;
  const bool ceil_mode = step.node.integer("ceil_mode", 0) != 0;
  if (input.pad > 0 &&
      (ceil_mode || (!counts_own && rows.before + rows.after + columns.after > 3 * input.pad))) {
    refuse("it follows a Pad, and has padding of its own that it does not count");
  }
  if (counts_own && (rows.before != rows.after || columns.before != columns.after)) refuse_uneven();
  const model::Pool layer{kind,        rows.size,
                          rows.stride, rounds_up(sweeps, ceil_mode),
                          rows.before, counts_own || input.pad > 0};
  return step.add(layer, {input});
}

Flow global_pool(const Step& step, PoolKind kind) {
  return step.add(model::GlobalPool{kind}, {step.map(0)});
}

Flow reduce(const Step& step, PoolKind kind) {
  Flow output = global_pool(step, kind);
  Integers axes = step.integers("axes", 1).value_or(Integers{});
  for (int64_t& axis : axes) axis = static_cast<int64_t>(Step::axis(axis, 4));
  std::ranges::sort(axes);
  if (axes != Integers{2, 3}) refuse("it reduces other axes than height and width");
  if (step.node.integer("keepdims", 1) == 0) output.dimensions.resize(2);
  return output;
}

Value pad(const Step& step) {
  Flow flow = step.map(0);
  const Integers pads = step.integers("pads", 1).value_or(Integers{});
  if (pads == Integers(8, 0)) return flow;
  flow.pad = pads.size() == 8 ? narrowed(pads[2]) : -1;
  const model::Values fill = step.has(2) ? step.constant(2).floats()
                                         : model::Values::own({step.node.attribute("value", 0.0F)});
  if (flow.pad < 0 || pads != Integers{0, 0, flow.pad, flow.pad, 0, 0, flow.pad, flow.pad} ||
      step.has(3) || step.node.attribute<std::string>("mode", "constant") != "constant" ||
      std::ranges::count(fill.numbers, 0.0F) != std::ssize(fill.numbers)) {
    refuse("it does not put the same margin of zeros round the map");
  }
  flow.pending = Pending::pad;
  flow.dimensions[2] += 2 * flow.pad;
  flow.dimensions[3] += 2 * flow.pad;
  return flow;
}

/// The levels that a node pools, if it is a pyramid or a max pool whose windows are a level's bins.
std::vector<int> levels_of(const Draft& draft, int node) {
  if (const auto* pyramid = draft.as<model::Spp>(node)) return pyramid->levels;
  const auto* global = draft.as<model::GlobalPool>(node);
  if (global != nullptr && global->kind == PoolKind::max) return {1};
  const auto* pool = draft.as<model::Pool>(node);
  if (pool == nullptr || pool->kind != PoolKind::max || pool->pad > 0) return {};
  const Shape input = draft.node(draft.node(node).inputs[0]).shape;
  const int bins = draft.node(node).shape.height;
  const bool even = pool->size == pool->stride && input.height == bins * pool->size &&
                    input.width == input.height;
  return even ? std::vector{bins} : std::vector<int>{};
}

}  // namespace

Flow gather_bins(const Step& step) {
  Flow flow = step.map(0, Pending::gather);
  const size_t axis = Step::axis(step.node.integer("axis", 0), 4);
  Integers& positions = axis == 2 ? flow.rows : flow.columns;
  if (axis < 2 || !positions.empty() || step.dimensions(1).size() != 1 ||
      step.dimensions(1)[0] == 0) {
    refuse("it is not part of a spatial pyramid");
  }
  positions = *step.integers("indices", 1);
  flow.dimensions[axis] = std::ssize(positions);
  flow.pending = Pending::gather;
  return flow;
}

Flow join_levels(const Step& step) {
  const Draft& draft = step.translation.draft;
  model::Spp pyramid;
  Flow source{.node = -1, .normalisations = step.translation.input.steps};
  for (size_t input = 0; input < step.node.inputs.size(); ++input) {
    const Flow& flow = step.flow(input);
    const std::vector<int> levels = levels_of(draft, flow.node);
    if (levels.empty() ||
        flow.dimensions != Dimensions{step.translation.batch, step.shape(flow).elements()} ||
        Step::axis(step.node.integer("axis", 1), 2) != 1 ||
        (input > 0 && draft.node(flow.node).inputs[0] != source.node)) {
      refuse("it joins maps that are not the levels of a spatial pyramid");
    }
    source.node = draft.node(flow.node).inputs[0];
    pyramid.levels.insert(pyramid.levels.end(), levels.begin(), levels.end());
  }
  Flow output = step.add(pyramid, {source});
  output.dimensions.resize(2);
  return output;
}

Flow swap_positions(const Step& step) {
  Flow flow = step.map(0, Pending::positions_first);
  if (step.node.attribute("perm", Integers{}) != swapped_halves()) {
    refuse("it reorders a map's axes, which must stay N x C x H x W");
  }
  std::ranges::rotate(flow.dimensions, flow.dimensions.begin() + 2);
  flow.pending = flow.pending == Pending::none ? Pending::positions_first : Pending::none;
  return flow;
}

Flow multiply_positions(const Step& step) {
  const Draft& draft = step.translation.draft;
  const Flow& patches = step.flow(0, Pending::positions_first);
  const Tensor& weights = step.constant(1);
  const Shape shape = step.shape(patches);
  const auto* copier = draft.as<model::Convolution>(patches.node);
  const int64_t outputs = weights.dimensions.empty() ? 0 : weights.dimensions.back();
  const auto copies_patches = [&] {
    return draft.node(draft.node(patches.node).inputs[0]).shape.channels == copier->groups &&
           !copier->biased &&
           shape.channels == int64_t{copier->groups} * copier->kernel * copier->kernel &&
           std::ranges::equal(draft.parameters(patches.node)[0].numbers,
                              patch_filters(copier->groups, copier->kernel).floats().numbers);
  };
  if (copier == nullptr || !copies_patches() ||
      weights.dimensions != Dimensions{shape.height, shape.width, shape.channels, outputs}) {
    refuse("it follows a Transpose, and is not a locally connected layer");
  }
  const model::LocallyConnected layer{narrowed(outputs), copier->kernel, copier->stride,
                                      copier->pad};
  const Flow source{.node = draft.node(patches.node).inputs[0],
                    .normalisations = step.translation.input.steps};
  const Flow output =
      step.add(layer, {source},
               {model::Values::own(transposed(weights.floats().numbers, shape.channels, outputs)),
                model::Values::own(std::vector<float>(shape.pixels() * outputs))});
  return {.node = output.node,
          .dimensions = {shape.height, shape.width, step.translation.batch, outputs},
          .pending = Pending::positions_first};
}

Operators window_operators() {
  const auto of_kind = [](Flow (*translate)(const Step&, PoolKind), PoolKind kind) {
    return [=](const Step& step) { return Value(translate(step, kind)); };
  };
  return {{"AveragePool", of_kind(pool, PoolKind::average)},
          {"Conv", convolution},
          {"GlobalAveragePool", of_kind(global_pool, PoolKind::average)},
          {"GlobalMaxPool", of_kind(global_pool, PoolKind::max)},
          {"MaxPool", of_kind(pool, PoolKind::max)},
          {"Pad", pad},
          {"ReduceMax", of_kind(reduce, PoolKind::max)},
          {"ReduceMean", of_kind(reduce, PoolKind::average)}};
}

}  // namespace rectifier::exchange::onnx
