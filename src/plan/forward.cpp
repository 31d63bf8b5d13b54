#include <algorithm>
#include <optional>
#include <utility>

#include "plan/fold.h"
#include "plan/lowering.h"

namespace rectifier::plan {
namespace {

using backend::no_tensor;
using backend::Product;
using backend::ProductKind;
using backend::Saved;
using backend::Tail;
using backend::TailForward;
using backend::TensorId;
using model::ActivationKind;
using model::Node;

enum class Stage : uint8_t { bias, activation, lrn, pool, dropout };

/// Whether `stage` can join the end of `tail`.
bool accepts(const Tail& tail, Stage stage) {
  if (tail.dropout || tail.pool) return false;
  if (tail.lrn) return stage == Stage::pool;
  if (tail.activation.kind != ActivationKind::identity) return stage > Stage::activation;
  return stage > Stage::bias;
}

/// The smaller of the maps from which the tail's gradient can be had.
Saved choose_saved(const Tail& tail, bool fuse) {
  const auto& [kind, slope, shared] = tail.activation;
  if (kind == ActivationKind::identity && !tail.lrn) return Saved::nothing;
  const bool invertible = kind != ActivationKind::leaky_relu || slope > 0;
  const bool keeps_values = !tail.lrn && !tail.dropout && (!tail.pool || tail.max_pools());
  return fuse && invertible && keeps_values ? Saved::output : Saved::input;
}

class ForwardLowering {
 public:
  ForwardLowering(const Job& job, int batch, bool training)
      : job_(job),
        training_(training),
        type_(job.backend.activation_type()),
        outputs_(job.graph.nodes.size(), no_tensor),
        readers_(job.graph.nodes.size()) {
    builder().program.batch = batch;
    builder().program.training = training;
    for (const Node& node : job.graph.nodes) {
      for (const int input : node.inputs) ++readers_[input];
    }
  }

  ForwardPass finish() && {
    for (size_t index = 0; index < outputs_.size(); ++index) {
      const Node& node = job_.graph.nodes[index];
      outputs_[index] =
          std::visit([&](const auto& layer) { return lower(node, layer); }, node.layer);
    }
    if (training_) keep_what_gradients_need();
    return std::move(pass_);
  }

 private:
  ProgramBuilder& builder() { return pass_.builder; }
  TensorId input_of(const Node& node) const { return outputs_[node.inputs.front()]; }
  Shape input_shape(const Node& node) const { return job_.graph.nodes[node.inputs.front()].shape; }

  TensorId parameter(int index, ElementType type = ElementType::f32) {
    const model::Parameter& parameter = job_.graph.parameters[index];
    const TensorId tensor =
        builder().persistent(type == ElementType::f32 ? parameter.name : copy_name(parameter.name),
                             type, parameter.elements());
    pass_.parameters[tensor] = index;
    return tensor;
  }

  TensorId lower(const Node& node, const model::Input& /*layer*/) {
    const model::Normalisation& normalisation = job_.normalisation;
    const Shape mean{normalisation.mean_height, normalisation.mean_width, 3};
    const backend::Augment augment{
        .image = node.shape,
        .folded = node.shape,
        .mean_shape = mean,
        .scale = normalisation.scale,
        .mean = builder().persistent(mean_name, ElementType::f32, mean.elements()),
        .output = builder().map(node.name, type_, node.shape.elements())};
    builder().emit(node.name, augment);
    return augment.output;
  }

  TensorId lower(const Node& node, const model::Convolution& layer) {
    Product product{ProductKind::convolution,
                    input_shape(node),
                    node.shape,
                    layer.kernel,
                    layer.stride,
                    layer.pad,
                    layer.groups};
    const bool first = node.inputs.front() == 0 && readers_[0] == 1 && layer.groups == 1;
    const TensorId weights = first && job_.options.fuse ? fold(node, product) : no_tensor;
    return add_bias(node, node.shape, multiply(node, product, input_of(node), weights, type_));
  }

  TensorId lower(const Node& node, const model::LocallyConnected& layer) {
    const Product product{ProductKind::local, input_shape(node), node.shape,
                          layer.kernel,       layer.stride,      layer.pad};
    // Every position has its own biases, so the tail sees the map as one long pixel.
    const Shape flat{1, 1, static_cast<int>(node.shape.elements())};
    return add_bias(node, flat, multiply(node, product, input_of(node), no_tensor, type_));
  }

  TensorId lower(const Node& node, const model::FullyConnected& /*layer*/) {
    const Shape input = input_shape(node);
    const TensorId flat = input.pixels() == 1 ? input_of(node) : pyramid(node, {});
    const Product product{
        ProductKind::dense, {1, 1, static_cast<int>(input.elements())}, node.shape};
    if (&node != &job_.graph.nodes.back()) {
      return add_bias(node, node.shape, multiply(node, product, flat, no_tensor, type_));
    }
    // Logits in bf16 would make near classes tie.
    const ElementType logit_type = type_ == ElementType::bf16 ? ElementType::f32 : type_;
    return softmax(node, multiply(node, product, flat, no_tensor, logit_type));
  }

  TensorId lower(const Node& node, const model::Activation& layer) {
    if (layer.kind == ActivationKind::identity) return input_of(node);
    const TensorId slopes = node.parameters.empty() ? no_tensor : parameter(node.parameters[0]);
    TailForward& op = tail_for(node, Stage::activation);
    op.tail.activation = layer;
    op.tail.slopes = slopes;
    return op.output;
  }

  TensorId lower(const Node& node, const model::Lrn& layer) {
    TailForward& op = tail_for(node, Stage::lrn);
    op.tail.lrn = layer;
    return op.output;
  }

  TensorId lower(const Node& node, const model::Pool& layer) {
    TailForward& op = tail_for(node, Stage::pool);
    op.tail.pool = layer;
    return op.output;
  }

  TensorId lower(const Node& node, const model::Spp& layer) { return pyramid(node, layer.levels); }

  TensorId lower(const Node& node, const model::Dropout& layer) {
    if (layer.rate == 0 || (!training_ && layer.rescale)) return input_of(node);
    const float kept = 1 - layer.rate;
    TailForward& op = tail_for(node, Stage::dropout);
    op.tail.dropout =
        backend::DropoutMask{.rate = training_ ? layer.rate : 0,
                             .scale = !training_      ? kept
                                      : layer.rescale ? 1 / kept
                                                      : 1,
                             .seed = job_.options.seed,
                             .layer = static_cast<uint32_t>(&node - job_.graph.nodes.data())};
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

  /// The tail that `node` becomes a stage of: the one just before it where that can be, or else a
  /// new one.
  TailForward& tail_for(const Node& node, Stage stage) {
    auto* op = std::get_if<TailForward>(&builder().program.operations.back());
    const bool joins = job_.options.fuse && op != nullptr && op->output == input_of(node) &&
                       readers_[node.inputs.front()] == 1 && op->tail.output == input_shape(node) &&
                       accepts(op->tail, stage);
    if (!joins) op = &start_tail(node, input_shape(node), input_of(node));
    op->tail.output = node.shape;
    backend::Tensor& output = builder().program.tensors[op->output];
    output.name = node.name;
    output.elements = node.shape.elements();
    return *op;
  }

  TensorId pyramid(const Node& node, const std::vector<int>& levels) {
    backend::PyramidForward op{.pyramid = {input_shape(node), levels}, .input = input_of(node)};
    const int64_t outputs = op.pyramid.outputs();
    op.output = builder().map(levels.empty() ? node.name + " input" : node.name, type_, outputs);
    if (training_ && !levels.empty()) {
      op.winners = builder().map(node.name + " winners", ElementType::i32, outputs);
    }
    builder().emit(node.name, op);
    return op.output;
  }

  TensorId softmax(const Node& node, TensorId logits) {
    backend::Softmax op{.classes = node.shape.channels,
                        .logits = logits,
                        .bias = parameter(node.parameters[1]),
                        .totals = builder().persistent(totals_name(training_), ElementType::f64,
                                                       sizeof(backend::Totals) / sizeof(double))};
    if (training_) {
      op.logit_gradient = builder().map("logit gradient", type_, op.classes);
    } else {
      op.probabilities = builder().persistent(probabilities_name, ElementType::f32, op.classes);
      builder().program.tensors[op.probabilities].batched = true;
    }
    builder().emit(node.name, op);
    return logits;
  }

  void keep_what_gradients_need() {
    for (backend::Operation& operation : builder().program.operations) {
      auto* op = std::get_if<TailForward>(&operation);
      if (op == nullptr) continue;
      op->tail.saved = choose_saved(op->tail, job_.options.fuse);
      if (op->tail.max_pools()) {
        op->winners = builder().map(builder().program.tensors[op->output].name + " winners",
                                    ElementType::u8, op->tail.output.elements());
      }
    }
  }

  const Job& job_;
  bool training_;
  ElementType type_;
  ForwardPass pass_;
  std::vector<TensorId> outputs_;  ///< by node
  std::vector<int> readers_;       ///< how many nodes read each node
};

}  // namespace

ForwardPass lower_forward(const Job& job, int batch, bool training) {
  return ForwardLowering(job, batch, training).finish();
}

}  // namespace rectifier::plan
