#include "backend/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <string_view>

#include "base/overloaded.h"

namespace rectifier::backend {
namespace {

using Tensors = std::vector<TensorId>;

struct Access {
  Tensors reads;
  Tensors writes;
};

Tensors with(const Norm& norm, Tensors maps) {
  maps.insert(maps.end(), {norm.scale, norm.running_mean, norm.running_variance, norm.moments});
  return maps;
}

Access access(const Operation& operation) {
  Access used = std::visit(
      Overloaded{
          [](const Augment& op) { return Access{{op.mean}, {op.output}}; },
          [](const ProductForward& op) { return Access{{op.input, op.weights}, {op.output}}; },
          [](const InputGradient& op) {
            return Access{{op.output_gradient, op.weights}, {op.input_gradient}};
          },
          [](const WeightGradient& op) {
            return Access{{op.input, op.output_gradient}, {op.weight_gradient}};
          },
          [](const TailForward& op) {
            return Access{{op.input, op.addend, op.tail.bias, op.tail.slopes},
                          {op.output, op.winners}};
          },
          [](const TailBackward& op) {
            return Access{{op.output_gradient, op.other_gradient, op.saved, op.winners,
                           op.tail.bias, op.tail.slopes},
                          {op.input_gradient, op.bias_gradient, op.slope_gradient}};
          },
          [](const PyramidForward& op) { return Access{{op.input}, {op.output, op.winners}}; },
          [](const PyramidBackward& op) {
            return Access{{op.output_gradient, op.winners}, {op.input_gradient}};
          },
          [](const Softmax& op) {
            return Access{{op.logits, op.bias, op.totals},
                          {op.totals, op.probabilities, op.logit_gradient}};
          },
          [](const Gather& op) { return Access{{op.source, op.table}, {op.output}}; },
          [](const Accumulate& op) { return Access{{op.gradient, op.sum}, {op.sum}}; },
          [](const Update& op) {
            return Access{{op.gradient, op.velocity, op.squares, op.weights, op.clip_factor},
                          {op.velocity, op.squares, op.weights, op.copy}};
          },
          [](const Moments& op) {
            return Access{{op.input}, {op.norm.moments, op.mean, op.variance}};
          },
          [](const NormForward& op) { return Access{with(op.norm, {op.input}), {op.output}}; },
          [](const NormBackward& op) {
            return Access{with(op.norm, {op.input, op.output_gradient}),
                          {op.input_gradient, op.scale_gradient}};
          },
          [](const Clip& op) { return Access{op.gradients, {op.factor}}; },
          [](const Trim& op) { return Access{{op.input, op.extents}, {op.output}}; },
          [](const CutWindows& op) { return Access{{op.maps, op.places}, {op.output}}; },
          [](const Exchange& op) { return Access{{op.input}, {op.output}}; },
          [](const SumGradients& op) { return Access{op.gradients, op.gradients}; }},
      operation);
  std::erase(used.reads, no_tensor);
  std::erase(used.writes, no_tensor);
  return used;
}

std::string words(const Product& product) {
  const auto& [kind, in, out, kernel, stride, pad, groups] = product;
  if (kind == ProductKind::dense) return fmt::format("fc {}>{}", in.channels, out.channels);
  return fmt::format("{} {}x{}{} {}>{}{} {}x{}", kind == ProductKind::local ? "local" : "conv",
                     kernel, kernel, stride > 1 ? fmt::format("/{}", stride) : "", in.channels,
                     out.channels, groups > 1 ? fmt::format(" in {} groups", groups) : "",
                     out.height, out.width);
}

std::string words(const Tail& tail, bool adds = false) {
  constexpr std::array activations{"", "relu", "leaky relu", "prelu", "tanh", "sigmoid"};
  std::vector<std::string> stages;
  if (tail.bias != no_tensor) stages.emplace_back("bias");
  if (adds) stages.emplace_back("add");
  if (tail.activation.kind != model::ActivationKind::identity) {
    stages.emplace_back(activations.at(static_cast<size_t>(tail.activation.kind)));
  }
  if (tail.lrn) stages.emplace_back("lrn");
  if (tail.pool) {
    stages.push_back(fmt::format("{} {}/{}", tail.max_pools() ? "max" : "average", tail.pool->size,
                                 tail.pool->stride));
  }
  if (tail.dropout) stages.emplace_back(tail.dropout->rate > 0 ? "dropout" : "scale");
  return stages.empty() ? "copy" : fmt::format("{}", fmt::join(stages, "+"));
}

std::string words(const Pyramid& pyramid) {
  if (pyramid.kind == model::PoolKind::average) return "global average";
  return pyramid.levels.empty() ? "flatten" : fmt::format("spp {}", fmt::join(pyramid.levels, "-"));
}

}  // namespace

Tensors reads(const Operation& operation) { return access(operation).reads; }
Tensors writes(const Operation& operation) { return access(operation).writes; }

std::string describe(const Operation& operation) {
  using std::string;
  return std::visit(
      Overloaded{[](const Augment&) -> string { return "augment"; },
                 [](const ProductForward& op) { return words(op.product); },
                 [](const InputGradient& op) { return words(op.product) + " input gradient"; },
                 [](const WeightGradient& op) { return words(op.product) + " weight gradient"; },
                 [](const TailForward& op) { return words(op.tail, op.addend != no_tensor); },
                 [](const TailBackward& op) {
                   return (op.other_gradient != no_tensor ? "sum, " : "") + words(op.tail) +
                          " backward";
                 },
                 [](const PyramidForward& op) { return words(op.pyramid); },
                 [](const PyramidBackward& op) { return words(op.pyramid) + " backward"; },
                 [](const Softmax&) -> string { return "softmax loss"; },
                 [](const Gather&) -> string { return "gather"; },
                 [](const Accumulate&) -> string { return "accumulate"; },
                 [](const Update&) -> string { return "update"; },
                 [](const Moments&) -> string { return "moments"; },
                 [](const NormForward&) -> string { return "norm"; },
                 [](const NormBackward&) -> string { return "norm backward"; },
                 [](const Clip&) -> string { return "clip"; },
                 [](const Trim&) -> string { return "trim"; },
                 [](const CutWindows&) -> string { return "cut windows"; },
                 [](const Exchange&) -> string { return "exchange"; },
                 [](const SumGradients&) -> string { return "sum over ranks"; }},
      operation);
}

int64_t multiply_adds(const Operation& operation) {
  return std::visit(
      [](const auto& op) -> int64_t {
        if constexpr (requires { op.product; }) return op.product.multiply_adds();
        return 0;
      },
      operation);
}

}  // namespace rectifier::backend
