#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "plan/fold.h"
#include "plan/lowering.h"
#include "plan/tails.h"

namespace rectifier::plan {
namespace {

using backend::no_tensor;
using backend::Product;
using backend::ProductKind;
using backend::TailForward;
using backend::TensorId;
using model::ActivationKind;
using model::Node;

class ForwardLowering {
 public:
  ForwardLowering(const Job& job, int batch, bool training)
      : job_(job),
        training_(training),
        type_(job.backend.activation_type()),
        makers_(job.graph.nodes.size()),
        outputs_(makers_.size(), no_tensor),
        readers_(makers_.size()) {
    builder().program.batch = batch;
    builder().program.training = training;
    if (job.part != nullptr) builder().program.whole_batch = job.part->whole_batch(batch);
    for (int index = 0; index < std::ssize(makers_); ++index) {
      const Node& node = job.graph.nodes[index];
      makers_[index] = does_nothing(node) ? maker_of(node) : index;
      if (makers_[index] != index) continue;
      for (const int input : node.inputs) ++readers_[makers_[input]];
    }
  }

  ForwardPass finish() && {
    for (int index = 0; index < std::ssize(makers_); ++index) {
      const Node& node = job_.graph.nodes[index];
      if (makers_[index] != index) continue;
      const Part::Place* place = place_of(node);
      builder().whole = place != nullptr && place->holding.whole;
      if (place != nullptr && place->exchange) {
        outputs_[index] = exchange(node.name, *place->exchange, input_of(node), type_);
      } else if (node.shape.channels > 0) {
        outputs_[index] =
            std::visit([&](const auto& layer) { return lower(node, layer); }, node.layer);
      }
    }
    if (job_.sink == Sink::softmax) classify(job_.graph.nodes.back());
    if (job_.sink != Sink::softmax) builder().share(outputs_[makers_.back()], output_name);
    if (training_) keep_what_gradients_need();
    return std::move(pass_);
  }

 private:
  ProgramBuilder& builder() { return pass_.builder; }
  int index_of(const Node& node) const { return static_cast<int>(&node - job_.graph.nodes.data()); }
  int maker_of(const Node& node) const { return makers_[node.inputs.front()]; }
  TensorId input_of(const Node& node) const { return outputs_[maker_of(node)]; }
  Shape input_shape(const Node& node) const { return job_.graph.nodes[node.inputs.front()].shape; }

  const Part::Place* place_of(const Node& node) const {
    return job_.part == nullptr ? nullptr : &job_.part->places[index_of(node)];
  }

  ElementType wide_type() const { return type_ == ElementType::bf16 ? ElementType::f32 : type_; }

  bool does_nothing(const Node& node) const {
    if (const Part::Place* place = place_of(node); place != nullptr && place->exchange)
      return false;
    if (const auto* dropout = std::get_if<model::Dropout>(&node.layer)) {
      return dropout->rate == 0 || (!training_ && dropout->rescale);
    }
    const auto* activation = std::get_if<model::Activation>(&node.layer);
    return activation != nullptr && activation->kind == ActivationKind::identity;
  }

  TensorId parameter(int index, ElementType type = ElementType::f32) {
    const model::Parameter& parameter = job_.graph.parameters[index];
    const bool changes = learns(parameter, job_.options);
    const bool averaged = changes && !training_ && job_.options.averaging > 0;
    const std::string name = averaged ? average_name(parameter.name) : parameter.name;
    const TensorId tensor = builder().persistent(type == ElementType::f32 ? name : copy_name(name),
                                                 type, parameter.elements());
    builder().program.tensors[tensor].constant = !changes;
    if (changes) {
      pass_.parameters[tensor] = index;
      pass_.learning.insert(tensor);
    }
    return tensor;
  }

  TensorId lower(const Node& node, const model::Input& /*layer*/) {
    if (job_.source == Source::vectors) {
      const TensorId given = builder().shared_map(input_name, type_, node.shape.elements());
      if (job_.input_gradient) pass_.learning.insert(given);
      return given;
    }
    const TensorId output = builder().map(node.name, type_, node.shape.elements());
    if (job_.source == Source::windows) {
      const int64_t stored = job_.stored_pixels * node.shape.channels;
      builder().emit(
          node.name,
          backend::CutWindows{node.shape, builder().persistent(input_name, type_, stored),
                              builder().shared_map(places_name, ElementType::i32, 2), output});
      return output;
    }
    const model::Normalisation& normalisation = job_.normalisation;
    const Shape mean{normalisation.mean_height, normalisation.mean_width, 3};
    builder().emit(node.name, backend::Augment{.image = node.shape,
                                               .folded = node.shape,
                                               .mean_shape = mean,
                                               .scale = normalisation.scale,
                                               .mean = builder().persistent(
                                                   mean_name, ElementType::f32, mean.elements()),
                                               .output = output});
    zero_outside_.insert(output);
    return output;
  }

  TensorId lower(const Node& node, const model::Convolution& layer) {
    Product product{ProductKind::convolution,
                    input_shape(node),
                    node.shape,
                    layer.kernel,
                    layer.stride,
                    layer.pad,
                    layer.groups};
    if (layer.pad > 0) zero_outside(maker_of(node));
    const bool pictures = job_.source == Source::pictures || job_.source == Source::canvases;
    const bool first = pictures && maker_of(node) == 0 && readers_[0] == 1 && layer.groups == 1;
    const TensorId weights = first && job_.options.fuse ? fold(node, product) : no_tensor;
    const TensorId output = multiply(node, product, input_of(node), weights, type_);
    if (layer.biased) return add_bias(node, node.shape, output);
    // A kernel that fuses a product with its tail need not store the product.
    return readers_[index_of(node)] > 1 ? start_tail(node, node.shape, output).output : output;
  }

  TensorId lower(const Node& node, const model::LocallyConnected& layer) {
    const Product product{ProductKind::local, input_shape(node), node.shape,
                          layer.kernel,       layer.stride,      layer.pad};
    // Every position has its own biases, so the tail sees the map as one long pixel.
    const Shape flat{1, 1, static_cast<int>(node.shape.elements())};
    return add_bias(node, flat, multiply(node, product, input_of(node), no_tensor, type_));
  }

  TensorId lower(const Node& node, const model::FullyConnected& layer) {
    const Shape input = input_shape(node);
    const TensorId flat = input.pixels() == 1 ? input_of(node) : pyramid(node, {});
    const Product product{
        ProductKind::dense, {1, 1, static_cast<int>(input.elements())}, node.shape};
    if (&node != &job_.graph.nodes.back() || job_.sink == Sink::map) {
      return add_bias(node, node.shape, multiply(node, product, flat, no_tensor, type_));
    }
    // Logits in bf16 would make near classes tie.
    pass_.logits = multiply(node, product, flat, no_tensor, wide_type());
    features_ = flat;
    if (job_.sink == Sink::softmax) return pass_.logits;
    pass_.last_bias = parameter(node.parameters[1]);
    if (training_) {
      pass_.logit_gradient = builder().shared_map(gradient_name(output_name), type_, layer.units);
    }
    return pass_.logits;
  }

  TensorId lower(const Node& node, const model::BatchNorm& layer) {
    const std::vector<int>& own = node.parameters;  // scale, bias, mean, variance
    backend::Norm norm{.shape = node.shape, .epsilon = layer.epsilon, .scale = parameter(own[0])};
    const std::pair statistics(parameter(own[2]), parameter(own[3]));
    if (training_ && learns(job_.graph.parameters[own[2]], job_.options)) {
      norm.group = job_.options.norm_group;
      const int64_t groups = norm.groups(builder().program.capacity(input_of(node)));
      norm.moments = builder().temporary(node.name + " moments", wide_type(),
                                         groups * 2 * node.shape.channels);
      pass_.statistics[norm.moments] = statistics;
      builder().emit(node.name, backend::Moments{.norm = norm, .input = input_of(node)});
    } else {
      std::tie(norm.running_mean, norm.running_variance) = statistics;
    }
    const TensorId output = builder().map(node.name + " scaled", type_, node.shape.elements());
    builder().emit(node.name, backend::NormForward{norm, input_of(node), output});
    return add_bias(node, node.shape, output);
  }

  TensorId lower(const Node& node, const model::Add& /*layer*/) {
    // The sum joins the tail of the branch that was made last.
    const auto [earlier, later] = std::minmax(makers_[node.inputs[0]], makers_[node.inputs[1]]);
    TailForward& op = tail_for(node, Stage::addend, later);
    op.addend = outputs_[earlier];
    return op.output;
  }

  TensorId lower(const Node& node, const model::Activation& layer) {
    const TensorId slopes = node.parameters.empty() ? no_tensor : parameter(node.parameters[0]);
    TailForward& op = tail_for(node, Stage::activation, maker_of(node), layer);
    op.tail.activation = layer;
    op.tail.slopes = slopes;
    return op.output;
  }

  TensorId lower(const Node& node, const model::Lrn& layer) {
    TailForward& op = tail_for(node, Stage::lrn, maker_of(node));
    op.tail.lrn = layer;
    return op.output;
  }

  TensorId lower(const Node& node, const model::Pool& layer) {
    const bool passes_edge = job_.source == Source::canvases && (layer.pad > 0 || layer.round_up);
    constexpr float lowest = -std::numeric_limits<float>::infinity();
    TailForward& op = passes_edge
                          ? start_tail(node, input_shape(node), trim(maker_of(node), lowest))
                          : tail_for(node, Stage::pool, maker_of(node));
    op.tail.pool = layer;
    end_tail_at(node, op);
    outputs_[index_of(node)] = op.output;
    // No infinity may reach a convolution, where it would spoil its whole tile.
    if (passes_edge) zero_outside(index_of(node));
    return outputs_[index_of(node)];
  }

  TensorId lower(const Node& node, const model::GlobalPool& layer) {
    return pyramid(node, {1}, layer.kind);
  }

  TensorId lower(const Node& node, const model::Spp& layer) { return pyramid(node, layer.levels); }

  TensorId lower(const Node& node, const model::Dropout& layer) {
    const float kept = 1 - layer.rate;
    TailForward& op = tail_for(node, Stage::dropout, maker_of(node));
    op.tail.dropout = backend::DropoutMask{.rate = training_ ? layer.rate : 0,
                                           .scale = !training_      ? kept
                                                    : layer.rescale ? 1 / kept
                                                                    : 1,
                                           .seed = job_.options.seed,
                                           .layer = static_cast<uint32_t>(index_of(node))};
    if (const Part::Place* place = place_of(node)) {
      op.tail.dropout->layer = place->origin;
      op.tail.dropout->first_group = place->holding.stored[job_.part->rank].begin / 8;
    }
    return op.output;
  }

  /// Rewrites the input and `product` as the back end likes them. Returns the weights to use, or
  /// nothing if the plain form stays.
  TensorId fold(const Node& node, Product& product) {
    FoldedInput folded = fold_input(product, job_.backend.input_form(product));
    if (folded.product.input == product.input && folded.product.pad == product.pad &&
        folded.product.stride == product.stride) {
      return no_tensor;
    }
    product = folded.product;
    auto& augment = std::get<backend::Augment>(builder().program.operations.front());
    augment.folded = product.input;
    augment.block = folded.block;
    augment.pad = folded.pad;
    builder().program.tensors[augment.output].elements = product.input.elements();

    const backend::Gather gather{
        .source = parameter(node.parameters[0]),
        .table = builder().table(node.name + " folding", std::move(folded.sources)),
        .output = builder().temporary(node.name + " folded weights", weight_type(product),
                                      product.weight_count())};
    builder().emit(node.name, gather);
    return gather.output;
  }

  /// A training engine's validation reads the same copies of the weights as its training does.
  ElementType weight_type(const Product& product) const {
    return job_.backend.weight_type(product, job_.options.training);
  }

  TensorId multiply(const Node& node, const Product& product, TensorId input, TensorId weights,
                    ElementType output_type) {
    if (weights == no_tensor) weights = parameter(node.parameters[0], weight_type(product));
    const TensorId output =
        builder().map(node.name + " product", output_type, node.shape.elements());
    builder().emit(node.name, backend::ProductForward{product, input, weights, output});
    return output;
  }

  TensorId add_bias(const Node& node, Shape shape, TensorId product) {
    const TensorId bias = parameter(node.parameters[1]);
    TailForward& op = start_tail(node, shape, product);
    op.tail.bias = bias;
    return op.output;
  }

  TailForward& start_tail(const Node& node, Shape shape, TensorId input) {
    builder().emit(node.name,
                   TailForward{.tail = {.input = shape, .output = shape},
                               .input = input,
                               .output = builder().map(node.name, type_, shape.elements())});
    return std::get<TailForward>(builder().program.operations.back());
  }

  /// The tail that `node` becomes a stage of: the one that has just made `maker`'s map where that
  /// can be, or else a new one.
  TailForward& tail_for(const Node& node, Stage stage, int maker,
                        const model::Activation& activation = {}) {
    auto& operations = builder().program.operations;
    auto* op = operations.empty() ? nullptr : std::get_if<TailForward>(&operations.back());
    const bool joins = job_.options.fuse && op != nullptr && op->output == outputs_[maker] &&
                       readers_[maker] == 1 && op->tail.output == input_shape(node) &&
                       accepts(*op, stage, activation);
    if (!joins) op = &start_tail(node, input_shape(node), outputs_[maker]);
    end_tail_at(node, *op);
    return *op;
  }

  void end_tail_at(const Node& node, TailForward& op) {
    op.tail.output = node.shape;
    backend::Tensor& output = builder().program.tensors[op.output];
    output.name = node.name;
    output.elements = node.shape.elements();
  }

  TensorId trim(int maker, float fill) {
    const Node& node = job_.graph.nodes[maker];
    const TensorId output = builder().map(node.name + " trimmed", type_, node.shape.elements());
    builder().emit(node.name,
                   backend::Trim{node.shape, fill,
                                 builder().shared_map(extents_name(node.name), ElementType::i32, 2),
                                 outputs_[maker], output});
    return output;
  }

  /// Makes the rest of a canvas look like a convolution's padding.
  void zero_outside(int maker) {
    if (job_.source != Source::canvases || zero_outside_.contains(outputs_[maker])) return;
    zero_outside_.insert(outputs_[maker] = trim(maker, 0));
  }

  TensorId pyramid(const Node& node, const std::vector<int>& levels,
                   model::PoolKind kind = model::PoolKind::max) {
    backend::PyramidForward op{.pyramid = {input_shape(node), levels, kind},
                               .input = input_of(node)};
    op.output = builder().map(levels.empty() ? node.name + " input" : node.name, type_,
                              op.pyramid.outputs());
    builder().emit(node.name, op);
    return op.output;
  }

  TensorId exchange(const std::string& name, backend::Exchange op, TensorId input,
                    ElementType type) {
    builder().whole = op.to.whole;
    op.input = input;
    if (const Range stored = op.to.stored[job_.part->rank]; !stored.empty()) {
      op.output = builder().map(name, type, op.pixels * stored.size());
    }
    builder().emit(name, op);
    return op.output;
  }

  /// Each rank scores its own images, wherever the classifier ran.
  void classify(const Node& node) {
    const bool moved = job_.part != nullptr && job_.part->logits;
    if (!training_ && job_.source == Source::pictures) {
      if (moved) features_ = exchange(features_name, *job_.part->features, features_, type_);
      builder().share(features_, features_name);
    }
    if (moved) pass_.logits = exchange("logits", *job_.part->logits, pass_.logits, wide_type());
    pass_.last_bias = parameter(node.parameters[1]);
    backend::Softmax op{.classes = static_cast<int>(builder().program.elements(pass_.logits, 1)),
                        .logits = pass_.logits,
                        .bias = pass_.last_bias,
                        .totals = builder().persistent(totals_name(training_), ElementType::f64,
                                                       sizeof(backend::Totals) / sizeof(double))};
    if (training_) {
      op.logit_gradient = pass_.logit_gradient = builder().map("logit gradient", type_, op.classes);
      op.smoothing = job_.options.label_smoothing;
    } else {
      op.probabilities = builder().shared_map(probabilities_name, ElementType::f32, op.classes);
    }
    builder().emit(node.name, op);
  }

  /// A tensor needs a gradient only if a parameter that learns lies behind it.
  void keep_what_gradients_need() {
    const auto learns = [this](TensorId tensor) { return pass_.learning.contains(tensor); };
    const auto winners = [this](TensorId output, ElementType type) {
      const backend::Tensor of = builder().program.tensors[output];
      builder().whole = of.whole;
      return builder().map(of.name + " winners", type, of.elements);
    };
    for (backend::Operation& operation : builder().program.operations) {
      const auto* exchange = std::get_if<backend::Exchange>(&operation);
      const bool learning = exchange != nullptr ? exchange->has_gradient
                                                : std::ranges::any_of(reads(operation), learns);
      if (!learning) continue;
      for (const TensorId written : writes(operation)) pass_.learning.insert(written);
      if (auto* op = std::get_if<TailForward>(&operation)) {
        op->tail.saved = choose_saved(op->tail, job_.options.fuse);
        if (op->tail.max_pools()) op->winners = winners(op->output, ElementType::u8);
      }
      auto* op = std::get_if<backend::PyramidForward>(&operation);
      if (op != nullptr && !op->pyramid.levels.empty() &&
          op->pyramid.kind == model::PoolKind::max) {
        op->winners = winners(op->output, ElementType::i32);
      }
    }
  }

  const Job& job_;
  bool training_;
  ElementType type_;
  ForwardPass pass_;
  TensorId features_ = no_tensor;  ///< the classifier's input
  // By node. One that does nothing stands for the node that makes its input.
  std::vector<int> makers_;
  std::vector<TensorId> outputs_;
  std::vector<int> readers_;
  std::set<TensorId> zero_outside_;  ///< canvases that need no trimming
};

}  // namespace

ForwardPass lower_forward(const Job& job, int batch, bool training) {
  return ForwardLowering(job, batch, training).finish();
}

}  // namespace rectifier::plan
