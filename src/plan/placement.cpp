#include "plan/placement.h"

#include <algorithm>
#include <utility>

#include "plan/lowering.h"

namespace rectifier::plan {
namespace {

using backend::Exchange;
using backend::Holding;
using model::Node;
using Ranges = std::vector<Range>;

/// Dropout draws for this many units at once, and tensor cores want as many.
constexpr int unit_multiple = 8;

Ranges scaled(Ranges ranges, int factor) {
  for (Range& range : ranges) range = {range.begin * factor, range.end * factor};
  return ranges;
}

bool cut_at_multiples(const Ranges& ranges, int unit) {
  return std::ranges::all_of(ranges, [&](Range range) { return range.begin % unit == 0; });
}

Holding by_channel(const Ranges& ranges) { return {true, ranges, ranges}; }

class Placer {
 public:
  Placer(const model::Graph& graph, const Options& options, int rank, int ranks)
      : graph_(graph), options_(options), ranks_(ranks), forms_(graph.nodes.size()) {
    part_.graph = {.name = graph.name, .parameters = graph.parameters};
    part_.rank = rank;
    part_.slots = cut_evenly(options.batch, ranks, least_images(graph, options));
    part_.rows.resize(graph.parameters.size());
  }

  Part finish() && {
    for (const Node& node : graph_.nodes) {
      add(node, std::visit([&](const auto& layer) { return place(node, layer); }, node.layer));
    }
    if (part_.places.back().holding.whole) {
      const Node& last = graph_.nodes.back();
      part_.logits =
          exchange_of(static_cast<int>(graph_.nodes.size()) - 1, by_batch(last.shape.channels));
      const auto width = static_cast<int>(graph_.features());
      part_.features = Exchange{
          .from = {true, on_first(width), wherever(holding_of(graph_.nodes.size() - 1), width)},
          .to = by_batch(width)};
    }
    return std::move(part_);
  }

 private:
  /// How a layer needs its inputs and leaves its result, and the layer that this rank then runs.
  struct Placement {
    Holding input;
    Holding output;
    model::Layer layer;
  };

  /// One way in which a node's result is at hand.
  struct Form {
    Holding holding;
    int node;  ///< of the part
  };

  Holding by_batch(int channels) const {
    const Ranges all(ranks_, Range{0, channels});
    return {false, all, all};
  }

  Ranges on_first(int count) const {
    Ranges ranges(ranks_);
    ranges.front() = {0, count};
    return ranges;
  }

  /// Over all ranks, or else on the first alone.
  Ranges split(int count, int unit = 1) const {
    Ranges ranges = cut_evenly(count, ranks_, unit);
    return ranges.back().empty() ? on_first(count) : ranges;
  }

  /// All of `count` channels, on each rank that has something of `holding`.
  static Ranges wherever(const Holding& holding, int count) {
    Ranges ranges = holding.channels;
    for (Range& range : ranges) range = {0, range.empty() ? 0 : count};
    return ranges;
  }

  const Holding& holding_of(size_t node) const {
    return part_.places[forms_[node].front().node].holding;
  }
  const Holding& input_holding(const Node& node) const { return holding_of(node.inputs.front()); }
  int input_channels(const Node& node) const {
    return graph_.nodes[node.inputs.front()].shape.channels;
  }
  Range own(const Ranges& ranges) const { return ranges[part_.rank]; }

  Placement split_by_batch(const Node& node) const {
    return {by_batch(input_channels(node)), by_batch(node.shape.channels), node.layer};
  }

  /// Each output channel needs every input channel.
  Placement split_outputs(const Node& node, const Ranges& outputs) const {
    const Holding output = by_channel(outputs);
    return {by_channel(wherever(output, input_channels(node))), output, node.layer};
  }

  /// A layer that treats each channel alone stays where its input is.
  Placement follow(const Node& node) const {
    const Holding& input = input_holding(node);
    if (!input.whole) return split_by_batch(node);
    return {by_channel(input.channels), by_channel(input.channels), node.layer};
  }

  Placement place(const Node& node, const model::Input& layer) const {
    const int channels = node.shape.channels;
    if (options_.scheme != Scheme::towers) return {{}, by_batch(channels), layer};
    return {{}, {true, on_first(channels), by_batch(channels).stored}, layer};
  }

  Placement place(const Node& node, model::Convolution layer) const {
    if (options_.scheme != Scheme::towers) return split_by_batch(node);
    if (layer.groups == 1) return split_outputs(node, split(layer.channels));
    const Ranges groups = split(layer.groups);
    const Holding input = by_channel(scaled(groups, input_channels(node) / layer.groups));
    const Holding output = by_channel(scaled(groups, layer.channels / layer.groups));
    layer.groups = own(groups).size();
    return {input, output, layer};
  }

  Placement place(const Node& node, const model::FullyConnected& layer) const {
    if (options_.scheme == Scheme::data) return split_by_batch(node);
    return split_outputs(node, options_.scheme == Scheme::he ? on_first(layer.units)
                                                             : split(layer.units, unit_multiple));
  }

  /// Across the towers it borrows a few channels from beyond each edge.
  Placement place(const Node& node, model::Lrn layer) const {
    Placement placement = follow(node);
    if (!placement.input.whole) return placement;
    const int group = node.shape.channels / layer.groups;
    if (layer.groups > 1) {
      if (!cut_at_multiples(placement.input.channels, group)) return split_by_batch(node);
      layer.groups = own(placement.input.channels).size() / group;
      placement.layer = layer;
      return placement;
    }
    for (Range& range : placement.output.stored) {
      if (range.empty()) continue;
      range = overlap({range.begin - layer.size / 2, range.end + layer.size / 2}, {0, group});
    }
    placement.input = by_channel(placement.output.stored);
    return placement;
  }

  /// It keeps borrowed channels, which is cheaper than parting it from the LRN.
  Placement place(const Node& node, const model::Pool& layer) const {
    return {input_holding(node), input_holding(node), layer};
  }

  /// A rank's mask must be a run of the whole one.
  Placement place(const Node& node, const model::Dropout& /*layer*/) const {
    const Ranges& channels = input_holding(node).channels;
    const bool run = channels.front().size() == node.shape.channels ||
                     (node.shape.pixels() == 1 && cut_at_multiples(channels, unit_multiple));
    return run ? follow(node) : split_by_batch(node);
  }

  // Neither one's channels lie in a run.
  Placement place(const Node& node, const model::Spp& /*layer*/) const {
    return split_by_batch(node);
  }
  Placement place(const Node& node, const model::LocallyConnected& /*layer*/) const {
    return split_by_batch(node);
  }

  Placement place(const Node& node, const auto& /*layer*/) const { return follow(node); }

  Exchange exchange_of(int node, const Holding& wanted) const {
    return {graph_.nodes[node].shape.pixels(), holding_of(node), wanted, learning_[node]};
  }

  int append(Node node, Part::Place place) {
    node.shape.channels = own(place.holding.stored).size();
    part_.graph.nodes.push_back(std::move(node));
    part_.places.push_back(std::move(place));
    return static_cast<int>(part_.places.size()) - 1;
  }

  /// The part's node that has a node's result as it is wanted.
  int fetch(int node, const Holding& wanted) {
    std::vector<Form>& forms = forms_[node];
    const auto found = std::ranges::find(forms, wanted, &Form::holding);
    if (found != forms.end()) return found->node;
    const Node& maker = graph_.nodes[node];
    const int moved =
        append({maker.name + " moved", model::Activation{}, {forms.front().node}, maker.shape},
               {node, wanted, exchange_of(node, wanted)});
    return forms.emplace_back(Form{wanted, moved}).node;
  }

  void add(const Node& node, const Placement& placement) {
    const auto index = static_cast<int>(learning_.size());
    Node own_node = node;
    own_node.layer = placement.layer;
    bool learning = false;
    for (int& input : own_node.inputs) {
      learning = learning || learning_[input];
      input = fetch(input, placement.input);
    }
    for (const int parameter : node.parameters) {
      // The softmax adds the last bias, after the logits have moved.
      if (&node == &graph_.nodes.back() && parameter == node.parameters.back()) continue;
      const model::Parameter& of = graph_.parameters[parameter];
      learning = learning || (learns(of, options_) && of.role != model::Role::statistics);
      if (placement.output.whole) divide(parameter, node, placement.output.channels);
    }
    learning_.push_back(learning);
    const int made = append(std::move(own_node), {index, placement.output});
    forms_[index].push_back({placement.output, made});
    // Every rank reads the whole pictures for itself.
    if (index == 0 && placement.output.whole) {
      forms_[0].push_back({by_channel(placement.output.stored), made});
    }
  }

  void divide(int index, const Node& node, const Ranges& channels) {
    model::Parameter& parameter = part_.graph.parameters[index];
    const bool shared_slope = parameter.dimensions.front() != node.shape.channels;
    if (shared_slope && !channels.back().empty()) return;
    part_.rows[index] = shared_slope ? on_first(1) : channels;
    parameter.dimensions.front() = own(part_.rows[index]).size();
    if (parameter.dimensions.front() == 0) parameter.rate_factor = 0;
  }

  const model::Graph& graph_;
  const Options& options_;
  int ranks_;
  Part part_;
  // By the whole graph's node.
  std::vector<std::vector<Form>> forms_;
  std::vector<bool> learning_;
};

/// The elements that pass between ranks, one way.
int64_t elements_moved(const Exchange& exchange, const Ranges& slots) {
  const Range all{0, slots.back().end};
  int64_t elements = 0;
  for (size_t from = 0; from < slots.size(); ++from) {
    for (size_t to = 0; to < slots.size(); ++to) {
      if (to == from) continue;
      const Range images =
          overlap(exchange.from.whole ? all : slots[from], exchange.to.whole ? all : slots[to]);
      elements += int64_t{images.size()} *
                  overlap(exchange.from.channels[from], exchange.to.channels[to]).size();
    }
  }
  return elements * exchange.pixels;
}

}  // namespace

model::Values Part::slice(int parameter, model::Values values) const {
  if (replicated(parameter)) return values;
  const Range own = rows[parameter][rank];
  const size_t row = own.empty() ? 0 : graph.parameters[parameter].elements() / own.size();
  values.numbers = values.numbers.subspan(own.begin * row, own.size() * row);
  return values;
}

int Part::whole_batch(int images) const {
  int sum = 0;
  for (const Range own : slots) sum += std::min(own.size(), images);
  return sum;
}

Range Part::read_slots() const {
  return places.front().holding.whole ? Range{0, slots.back().end} : slots[rank];
}

int least_images(const model::Graph& graph, const Options& options) {
  const bool grouped = std::ranges::any_of(graph.parameters, [&](const model::Parameter& of) {
    return of.role == model::Role::statistics && learns(of, options);
  });
  return grouped ? std::min(options.norm_group, options.batch) : 1;
}

Part part_of(const model::Graph& graph, const Options& options, int rank, int ranks) {
  return Placer(graph, options, rank, ranks).finish();
}

int64_t bytes_per_step(const model::Graph& graph, const Options& options, int ranks,
                       int map_bytes) {
  const Part part = part_of(graph, options, 0, ranks);
  int64_t bytes = 0;
  const auto add = [&](const std::optional<Exchange>& exchange, int forward_bytes) {
    if (!exchange) return;
    bytes += elements_moved(*exchange, part.slots) *
             (forward_bytes + (exchange->has_gradient ? map_bytes : 0));
  };
  for (const Part::Place& place : part.places) add(place.exchange, map_bytes);
  add(part.logits, sizeof(float));
  for (int index = 0; index < std::ssize(graph.parameters); ++index) {
    const model::Parameter& parameter = graph.parameters[index];
    if (!part.replicated(index) || !learns(parameter, options)) continue;
    bytes += 2 * (ranks - 1) * parameter.elements() * int64_t{sizeof(float)};
  }
  return bytes;
}

}  // namespace rectifier::plan
