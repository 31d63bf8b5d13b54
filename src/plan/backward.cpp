#include <algorithm>
#include <optional>
#include <utility>

#include "plan/fold.h"
#include "plan/lowering.h"

namespace rectifier::plan {
namespace {

using backend::no_tensor;
using backend::TailBackward;
using backend::TensorId;

// A tensor this large is updated as soon as its gradient is known, which frees the gradient or
// lets a back end never store it. Smaller ones wait and go together.
constexpr int64_t large_parameter = 1 << 16;

/// The gradients that are summed over ranks go in about four buckets, so that the first are on
/// their way while the last are made.
int64_t bucket_elements(const Job& job) {
  int64_t total = 0;
  for (int index = 0; index < std::ssize(job.graph.parameters); ++index) {
    if (job.sums_over_ranks(index)) total += job.graph.parameters[index].elements();
  }
  return std::clamp<int64_t>(total / 4, 1 << 8, 1 << 23);
}

/// Walks the forward operations in reverse and emits each one's gradients.
class BackwardLowering {
 public:
  BackwardLowering(const Job& job, ForwardPass forward, bool split)
      : job_(job), forward_(std::move(forward)), builder_(forward_.builder), split_(split) {}

  ProgramBuilder finish() && {
    const std::vector<backend::Operation> forward = builder_.program.operations;
    enter(forward.size() - 1);
    start_at_logits();
    for (index_ = forward.size(); index_-- > 0;) {
      std::visit([this](const auto& op) { derive(op); }, forward[index_]);
    }
    finish_product();
    send_bucket();
    // Among ranks these are of layers that are split by channel, and run without own images too.
    builder_.whole = job_.part != nullptr;
    for (const backend::Update& update : small_updates_) builder_.emit("all", update);
    return std::move(builder_);
  }

 private:
  bool learns(TensorId tensor) const { return forward_.learning.contains(tensor); }

  /// What is emitted next belongs with that forward operation.
  void enter(size_t operation) {
    layer_ = builder_.layers[operation];
    builder_.whole = builder_.wholes[operation];
  }

  /// Makes the tensor that will hold one reader's share of `tensor`'s gradient, if it needs one.
  TensorId new_gradient(TensorId tensor) {
    if (!learns(tensor)) return no_tensor;
    return gradients_[tensor].emplace_back(make_gradient(tensor));
  }

  TensorId make_gradient(TensorId tensor) {
    const backend::Tensor of = builder_.program.tensors[tensor];
    if (of.batched && of.name == input_name) {
      return builder_.shared_map(gradient_name(of.name), of.type, of.elements);
    }
    if (of.batched) {
      const TensorId gradient = builder_.map(gradient_name(of.name), of.type, of.elements);
      builder_.program.tensors[gradient].whole = of.whole;
      return gradient;
    }
    const auto parameter = forward_.parameters.find(tensor);
    const bool whole = parameter != forward_.parameters.end();
    const std::string name =
        gradient_name(whole ? job_.graph.parameters[parameter->second].name : of.name);
    const bool kept =
        whole && (job_.options.keep_gradients || job_.sums_over_ranks(parameter->second));
    return kept && !split_ ? builder_.persistent(name, ElementType::f32, of.elements)
                           : builder_.temporary(name, ElementType::f32, of.elements);
  }

  TensorId gradient_of(TensorId tensor) const { return gradients_.at(tensor).back(); }

  /// Adds up the newest shares of a map's gradient until at most `most` remain. A sum is an empty
  /// tail's backward pass, so that a back end can fuse it with the input gradient before it.
  void merge_gradients(TensorId map, Shape shape, size_t most) {
    for (std::vector<TensorId>& shares = gradients_.at(map); shares.size() > most;) {
      TailBackward sum{.tail = {.input = shape, .output = shape},
                       .output_gradient = shares.back(),
                       .input_gradient = make_gradient(map)};
      shares.pop_back();
      builder_.whole = builder_.program.tensors[map].whole;
      sum.other_gradient = std::exchange(shares.back(), sum.input_gradient);
      builder_.emit(builder_.layers[index_], sum);
    }
  }

  /// Puts a finished gradient to use, if `tensor` is a parameter that learns.
  void apply_gradient(TensorId tensor) {
    if (!forward_.parameters.contains(tensor)) return;
    const int index = forward_.parameters.at(tensor);
    const model::Parameter& parameter = job_.graph.parameters[index];
    if (split_ || job_.sums_over_ranks(index)) {
      const TensorId sum = builder_.persistent(gradient_name(parameter.name), ElementType::f32,
                                               parameter.elements());
      if (split_) builder_.emit(layer_, backend::Accumulate{gradient_of(tensor), sum});
      if (job_.sums_over_ranks(index)) add_to_bucket(sum, parameter);
      return;
    }
    const auto update = make_update(job_, index, gradient_of(tensor), builder_.program, builder_);
    if (parameter.role == model::Role::weights && parameter.elements() >= large_parameter) {
      builder_.emit(layer_, update);
    } else {
      small_updates_.push_back(update);
    }
  }

  /// A bucket ends only with weights, after which no back end would fuse what follows.
  void add_to_bucket(TensorId gradient, const model::Parameter& parameter) {
    bucket_.push_back(gradient);
    in_bucket_ += parameter.elements();
    if (parameter.role == model::Role::weights && in_bucket_ >= bucket_size_) send_bucket();
  }

  void send_bucket() {
    if (!bucket_.empty()) builder_.emit(layer_, backend::SumGradients{std::exchange(bucket_, {})});
    in_bucket_ = 0;
  }

  void start_at_logits() {
    gradients_[forward_.logits] = {forward_.logit_gradient};
    if (!learns(forward_.last_bias)) return;
    const Shape logits{1, 1, static_cast<int>(builder_.program.elements(forward_.logits, 1))};
    builder_.emit(
        layer_,
        TailBackward{.tail = {.input = logits, .output = logits, .bias = forward_.last_bias},
                     .output_gradient = forward_.logit_gradient,
                     .bias_gradient = new_gradient(forward_.last_bias)});
    apply_gradient(forward_.last_bias);
  }

  /// Emits the weight gradient of the product whose input gradient came last. Only the gradients of
  /// elementwise tails and norms come between the two, so that a back end can fuse them.
  void finish_product() {
    if (const auto last = std::exchange(unfinished_, std::nullopt)) {
      const auto& [index, op] = *last;
      enter(index);
      builder_.emit(layer_, backend::WeightGradient{op.product, op.input, gradient_of(op.output),
                                                    new_gradient(op.weights)});
      apply_gradient(op.weights);
    }
  }

  void begin_operation() {
    finish_product();
    enter(index_);
  }

  void derive(const backend::ProductForward& op) {
    if (!learns(op.output)) return;
    begin_operation();
    if (learns(op.input)) {
      builder_.emit(layer_, backend::InputGradient{op.product, gradient_of(op.output), op.weights,
                                                   new_gradient(op.input)});
    }
    if (learns(op.weights)) unfinished_ = {index_, op};
  }

  void derive(const backend::TailForward& op) {
    if (!learns(op.output)) return;
    const backend::Tail& tail = op.tail;
    merge_gradients(op.output, tail.output, tail.elementwise() ? 2 : 1);
    if (!tail.elementwise()) finish_product();
    enter(index_);

    const std::vector<TensorId> shares = gradients_.at(op.output);
    TailBackward backward{.tail = tail,
                          .saved = tail.saved == backend::Saved::input    ? op.input
                                   : tail.saved == backend::Saved::output ? op.output
                                                                          : no_tensor,
                          .winners = op.winners,
                          .output_gradient = shares.back(),
                          .bias_gradient = new_gradient(tail.bias),
                          .slope_gradient = new_gradient(tail.slopes),
                          .other_gradient = shares.size() > 1 ? shares.front() : no_tensor};
    // A branch that ends in a bias takes the sum's gradient as it is.
    const bool passes_through = tail.elementwise() && tail.saved == backend::Saved::nothing &&
                                !tail.dropout && shares.size() == 1 && shared_.contains(shares[0]);
    if (!passes_through && (learns(op.input) || learns(op.addend))) {
      backward.input_gradient = make_gradient(op.input);
    }
    const TensorId passed = passes_through ? shares[0] : backward.input_gradient;
    gradients_[op.input].push_back(passed);
    if (op.addend != no_tensor) {
      gradients_[op.addend].push_back(passed);
      shared_.insert(passed);
    }
    if (!writes(backward).empty()) builder_.emit(layer_, backward);
    apply_gradient(tail.bias);
    apply_gradient(tail.slopes);
  }

  void derive(const backend::NormForward& op) {
    if (!learns(op.output)) return;
    enter(index_);
    builder_.emit(layer_,
                  backend::NormBackward{op.norm, op.input, gradient_of(op.output),
                                        new_gradient(op.input), new_gradient(op.norm.scale)});
    apply_gradient(op.norm.scale);
  }

  /// What the running statistics move towards is handled as their gradient.
  void derive(const backend::Moments& op) {
    const auto [mean, variance] = forward_.statistics.at(op.norm.moments);
    backend::Moments measuring = op;
    measuring.mean = new_gradient(mean);
    measuring.variance = new_gradient(variance);
    builder_.program.operations[index_] = measuring;
    enter(index_);
    apply_gradient(mean);
    apply_gradient(variance);
  }

  void derive(const backend::PyramidForward& op) {
    if (!learns(op.input)) return;
    merge_gradients(op.output, {1, 1, static_cast<int>(op.pyramid.outputs())}, 1);
    begin_operation();
    builder_.emit(layer_, backend::PyramidBackward{op.pyramid, op.winners, gradient_of(op.output),
                                                   new_gradient(op.input)});
  }

  void derive(const backend::Gather& op) {
    if (!learns(op.output)) return;
    begin_operation();
    const int64_t plain_count = builder_.program.tensors[op.source].elements;
    const TensorId table = builder_.table(
        layer_ + " unfolding", invert_sources(builder_.tables.at(op.table), plain_count));
    builder_.emit(layer_, backend::Gather{gradient_of(op.output), table, new_gradient(op.source)});
    apply_gradient(op.source);
  }

  void derive(const backend::Exchange& op) {
    if (!op.has_gradient) return;
    backend::Exchange back{op.pixels, op.to, op.from};
    if (op.output != no_tensor) {
      const auto channels = static_cast<int>(builder_.program.elements(op.output, 1) / op.pixels);
      merge_gradients(op.output, {1, static_cast<int>(op.pixels), channels}, 1);
      back.input = gradient_of(op.output);
    }
    begin_operation();
    back.output = new_gradient(op.input);
    // The logits are wider than their gradient.
    if (back.input != no_tensor && back.output != no_tensor) {
      builder_.program.tensors[back.output].type = builder_.program.type(back.input);
    }
    builder_.emit(layer_, back);
  }

  /// The input has no gradient, and the other operations are not part of a training pass.
  void derive(const auto& /*op*/) {}

  const Job& job_;
  ForwardPass forward_;
  ProgramBuilder& builder_;
  bool split_;
  size_t index_ = 0;  ///< of the forward operation at hand
  std::string layer_;
  /// By tensor: its gradient, or the shares of it that are still to be added up.
  std::map<TensorId, std::vector<TensorId>> gradients_;
  std::set<TensorId> shared_;  ///< the gradients of sums, which two branches read
  std::vector<backend::Update> small_updates_;
  std::optional<std::pair<size_t, backend::ProductForward>> unfinished_;
  int64_t bucket_size_ = bucket_elements(job_);
  std::vector<TensorId> bucket_;
  int64_t in_bucket_ = 0;
};

}  // namespace

ProgramBuilder lower_backward(const Job& job, ForwardPass forward, bool split) {
  return BackwardLowering(job, std::move(forward), split).finish();
}

}  // namespace rectifier::plan
