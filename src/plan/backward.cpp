#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "plan/fold.h"
#include "plan/lowering.h"

namespace rectifier::plan {
namespace {

using backend::no_tensor;
using backend::TensorId;

// A tensor this large is updated as soon as its gradient is known, which frees the gradient or
// lets a back end never store it. Smaller ones wait and go together.
constexpr int64_t large_parameter = 1 << 16;

/// `source` is the program that reads the weights, and so knows whether they have a copy.
backend::Update make_update(const Job& job, const model::Parameter& parameter, TensorId gradient,
                            const backend::Program& source, ProgramBuilder& builder) {
  const Options& options = job.options;
  const bool decays = parameter.role == model::Role::weights ||
                      (parameter.role == model::Role::bias && options.decay_biases);
  const int64_t elements = parameter.elements();
  backend::Update update{
      .momentum = options.momentum,
      .decay = decays ? parameter.decay.value_or(options.weight_decay) : 0,
      .rate_factor = parameter.rate_factor,
      .gradient = gradient,
      .velocity = builder.persistent(velocity_name(parameter.name), ElementType::f32, elements),
      .weights = builder.persistent(parameter.name, ElementType::f32, elements)};
  const std::string copy = copy_name(parameter.name);
  const auto found = std::ranges::find(source.tensors, copy, &backend::Tensor::name);
  if (found != source.tensors.end()) update.copy = builder.persistent(copy, found->type, elements);
  return update;
}

/// Walks the forward operations in reverse and emits each one's gradients.
class BackwardLowering {
 public:
  BackwardLowering(const Job& job, ForwardPass forward, bool split)
      : job_(job),
        builder_(std::move(forward.builder)),
        parameters_(std::move(forward.parameters)),
        split_(split) {}

  ProgramBuilder finish() && {
    const std::vector<backend::Operation> forward = builder_.program.operations;
    for (const backend::Operation& operation : forward) note_what_learns(operation);
    for (size_t index = forward.size(); index-- > 0;) {
      // An elementwise tail's gradient directly follows the input gradient that feeds it, so that
      // a back end can fuse the two.
      const auto* tail = std::get_if<backend::TailForward>(&forward[index]);
      if (tail == nullptr || !tail->tail.elementwise()) finish_product();
      layer_ = builder_.layers[index];
      std::visit([this](const auto& op) { derive(op); }, forward[index]);
    }
    for (const backend::Update& update : small_updates_) builder_.emit("all", update);
    return std::move(builder_);
  }

 private:
  /// A tensor needs a gradient only if a parameter lies behind it.
  void note_what_learns(const backend::Operation& operation) {
    if (std::ranges::any_of(reads(operation), [this](TensorId read) { return learns(read); })) {
      for (const TensorId written : writes(operation)) learning_.insert(written);
    }
  }
  bool learns(TensorId tensor) const {
    return parameters_.contains(tensor) || learning_.contains(tensor);
  }

  /// Makes the tensor that will hold `tensor`'s gradient, if it needs one.
  TensorId new_gradient(TensorId tensor) {
    if (!learns(tensor)) return no_tensor;
    const backend::Tensor of = builder_.program.tensors[tensor];
    TensorId& gradient = gradients_[tensor];
    if (of.batched) return gradient = builder_.map(gradient_name(of.name), of.type, of.elements);
    const auto parameter = parameters_.find(tensor);
    const bool whole = parameter != parameters_.end();
    const std::string name =
        gradient_name(whole ? job_.graph.parameters[parameter->second].name : of.name);
    return gradient = whole && job_.options.keep_gradients && !split_
                          ? builder_.persistent(name, ElementType::f32, of.elements)
                          : builder_.temporary(name, ElementType::f32, of.elements);
  }

  /// Puts a finished gradient to use, if `tensor` is a parameter.
  void apply_gradient(TensorId tensor) {
    if (!parameters_.contains(tensor)) return;
    const model::Parameter& parameter = job_.graph.parameters[parameters_.at(tensor)];
    const TensorId gradient = gradients_.at(tensor);
    if (split_) {
      const TensorId sum = builder_.persistent(gradient_name(parameter.name), ElementType::f32,
                                               parameter.elements());
      builder_.emit(layer_, backend::Accumulate{gradient, sum});
      return;
    }
    const auto update = make_update(job_, parameter, gradient, builder_.program, builder_);
    if (parameter.role == model::Role::weights && parameter.elements() >= large_parameter) {
      builder_.emit(layer_, update);
    } else {
      small_updates_.push_back(update);
    }
  }

  void derive(const backend::Softmax& op) {
    gradients_[op.logits] = op.logit_gradient;
    const Shape logits{1, 1, op.classes};
    builder_.emit(
        layer_, backend::TailBackward{.tail = {.input = logits, .output = logits, .bias = op.bias},
                                      .output_gradient = op.logit_gradient,
                                      .bias_gradient = new_gradient(op.bias)});
    apply_gradient(op.bias);
  }

  void derive(const backend::ProductForward& op) {
    const TensorId gradient = gradients_.at(op.output);
    if (learns(op.input)) {
      builder_.emit(
          layer_, backend::InputGradient{op.product, gradient, op.weights, new_gradient(op.input)});
    }
    unfinished_ = {layer_, op};
  }

  /// Emits the weight gradient of the product whose input gradient came last.
  void finish_product() {
    if (!unfinished_) return;
    const auto [layer, op] = *std::exchange(unfinished_, std::nullopt);
    layer_ = layer;
    builder_.emit(layer_, backend::WeightGradient{op.product, op.input, gradients_.at(op.output),
                                                  new_gradient(op.weights)});
    apply_gradient(op.weights);
  }

  void derive(const backend::TailForward& op) {
    if (!learns(op.output)) return;
    const backend::Tail& tail = op.tail;
    builder_.emit(layer_,
                  backend::TailBackward{.tail = tail,
                                        .saved = tail.saved == backend::Saved::input    ? op.input
                                                 : tail.saved == backend::Saved::output ? op.output
                                                                                        : no_tensor,
                                        .winners = op.winners,
                                        .output_gradient = gradients_.at(op.output),
                                        .input_gradient = new_gradient(op.input),
                                        .bias_gradient = new_gradient(tail.bias),
                                        .slope_gradient = new_gradient(tail.slopes)});
    apply_gradient(tail.bias);
    apply_gradient(tail.slopes);
  }

  void derive(const backend::PyramidForward& op) {
    if (!learns(op.input)) return;
    builder_.emit(layer_, backend::PyramidBackward{op.pyramid, op.winners, gradients_.at(op.output),
                                                   new_gradient(op.input)});
  }

  void derive(const backend::Gather& op) {
    const int64_t plain_count = builder_.program.tensors[op.source].elements;
    const TensorId table = builder_.table(
        layer_ + " unfolding", invert_sources(builder_.tables.at(op.table), plain_count));
    builder_.emit(layer_,
                  backend::Gather{gradients_.at(op.output), table, new_gradient(op.source)});
    apply_gradient(op.source);
  }

  /// The input has no gradient, and the other operations are not part of a forward pass.
  void derive(const auto& /*op*/) {}

  const Job& job_;
  ProgramBuilder builder_;
  std::map<TensorId, int> parameters_;
  bool split_;
  std::set<TensorId> learning_;
  std::map<TensorId, TensorId> gradients_;
  std::vector<backend::Update> small_updates_;
  std::optional<std::pair<std::string, backend::ProductForward>> unfinished_;
  std::string layer_;
};

}  // namespace

ProgramBuilder lower_training(const Job& job, int batch, bool split) {
  return BackwardLowering(job, lower_forward(job, batch, true), split).finish();
}

ProgramBuilder lower_updates(const Job& job, const backend::Program& training) {
  ProgramBuilder builder;
  builder.program.training = true;
  for (const model::Parameter& parameter : job.graph.parameters) {
    const TensorId sum =
        builder.persistent(gradient_name(parameter.name), ElementType::f32, parameter.elements());
    builder.emit("all", make_update(job, parameter, sum, training, builder));
  }
  return builder;
}

}  // namespace rectifier::plan
