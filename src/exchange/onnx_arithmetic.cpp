// Products, arithmetic, activations and normalisation.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "exchange/onnx_forms.h"
#include "exchange/onnx_translation.h"

namespace rectifier::exchange::onnx {
namespace {

using model::ActivationKind;
using model::Values;
using Pending = Flow::Pending;
using Numbers = std::vector<float>;

Numbers numbers_of(const Values& values) { return {values.numbers.begin(), values.numbers.end()}; }

/// The constant's dimensions once it is lined up with the flow's. Before opset 7 the node could say
/// where it starts.
Dimensions aligned(const Step& step, const Tensor& constant, const Flow& flow,
                   std::optional<int64_t> first_axis = {}) {
  const int64_t missing = std::ssize(flow.dimensions) - std::ssize(constant.dimensions);
  const int64_t start = first_axis.value_or(step.node.integer("axis", missing));
  if (missing < 0 || start < 0 || start > missing) refuse("its constant does not fit its input");
  Dimensions dimensions(start, 1);
  dimensions.insert(dimensions.end(), constant.dimensions.begin(), constant.dimensions.end());
  dimensions.resize(flow.dimensions.size(), 1);
  return dimensions;
}

bool has_channel_axis(const Step& step, const Flow& flow) {
  return flow.dimensions.size() >= 2 && flow.dimensions[0] == step.translation.batch &&
         flow.dimensions[1] == step.shape(flow).channels;
}

/// The constant's number for each of the flow's channels.
Numbers per_channel(const Step& step, const Tensor& constant, const Flow& flow,
                    std::optional<int64_t> first_axis = {}) {
  const int channels = step.shape(flow).channels;
  const int64_t count = elements_of(constant.dimensions);
  const bool fits = count == 1 ? constant.dimensions.size() <= flow.dimensions.size()
                               : count == channels && has_channel_axis(step, flow) &&
                                     aligned(step, constant, flow, first_axis)[1] == channels;
  if (!fits) refuse("its constant of {} is not one number for each channel", constant.dimensions);
  Numbers numbers = numbers_of(constant.floats());
  numbers.resize(channels, float{numbers[0]});
  return numbers;
}

/// Multiplies each of as many equal parts of the values as there are factors.
Values scaled(const Step& step, const Values& values, const Numbers& factors) {
  if (std::ranges::count(factors, 1.0F) == std::ssize(factors)) return values;
  step.spend(std::ssize(values.numbers));
  Numbers result = numbers_of(values);
  const size_t part = result.size() / factors.size();
  for (size_t index = 0; index < result.size(); ++index) result[index] *= factors[index / part];
  return Values::own(std::move(result));
}

Flow fully_connected(const Step& step, bool rows_are_units, float factor) {
  const Flow& input = step.flow(0);
  const Tensor& weights = step.constant(1);
  const Dimensions& sides = weights.dimensions;
  const int64_t inputs = step.shape(input).elements();
  // Gemm flattened its input in the first operator sets.
  const bool rows =
      input.dimensions.size() == 2 || (input.dimensions.size() > 2 && step.node.type == "Gemm");
  if (!rows || input.dimensions[0] != step.translation.batch || sides.size() != 2 ||
      sides[rows_are_units ? 1 : 0] != inputs) {
    refuse("it does not multiply a row for each image, as {} by {}", input.dimensions, sides);
  }
  const int units = narrowed(sides[rows_are_units ? 0 : 1]);
  const Values matrix = rows_are_units
                            ? weights.floats()
                            : Values::own(transposed(weights.floats().numbers, sides[0], sides[1]));
  Flow output = step.add(model::FullyConnected{units}, {input},
                         {scaled(step, matrix, {factor}), Values::own(Numbers(units))});
  output.dimensions.resize(2);
  return output;
}

/// output = input * factors + shifts. There is a factor for each channel, and a shift too unless
/// they are an image.
struct Affine {
  Numbers factors;
  Numbers shifts;
};

Flow normalise_input(const Step& step, Flow flow, const Affine& affine) {
  InputScaling& input = step.translation.input;
  if (input.read || flow.normalisations != input.steps)
    refuse("it normalises the image for only some of its readers");
  const size_t count = std::max(input.mean.size(), affine.shifts.size());
  step.spend(static_cast<int64_t>(count));
  for (size_t channel = 0; channel < input.scale.size(); ++channel)
    input.scale[channel] *= affine.factors[channel];
  std::vector<double> mean(count);
  for (size_t index = 0; index < count; ++index) {
    const auto at = [&](const auto& numbers) { return numbers[index / (count / numbers.size())]; };
    mean[index] = at(input.mean) - at(affine.shifts) / at(input.scale);
  }
  input.mean = std::move(mean);
  flow.normalisations = ++input.steps;
  return flow;
}

/// The layer whose weights and bias can take a factor and a shift for each channel.
std::optional<model::Layer> absorber(const model::Node& node) {
  model::Layer layer = node.layer;
  if (auto* convolution = std::get_if<model::Convolution>(&layer)) {
    convolution->biased = true;
    return layer;
  }
  const bool can = std::holds_alternative<model::FullyConnected>(layer) ||
                   std::holds_alternative<model::BatchNorm>(layer);
  return can ? std::optional(layer) : std::nullopt;
}

Flow apply(const Step& step, Flow flow, const Affine& affine) {
  if (flow.node == 0) return normalise_input(step, flow, affine);
  Draft& draft = step.translation.draft;
  const size_t channels = affine.factors.size();
  if (const std::optional<model::Layer> layer = absorber(draft.node(flow.node))) {
    Draft::Parameters parameters = draft.parameters(flow.node);
    if (parameters.size() == 1) parameters.push_back(Values::own(Numbers(channels)));
    Numbers bias = numbers_of(scaled(step, parameters[1], affine.factors));
    for (size_t channel = 0; channel < channels; ++channel) bias[channel] += affine.shifts[channel];
    parameters[0] = scaled(step, parameters[0], affine.factors);
    parameters[1] = Values::own(std::move(bias));
    flow.node = draft.revise(flow.node, *layer, std::move(parameters));
    return flow;
  }
  const auto* dropout = draft.as<model::Dropout>(flow.node);
  if (dropout != nullptr && dropout->rescale && affine.shifts == Numbers(channels, 0) &&
      affine.factors == Numbers(channels, 1 - dropout->rate)) {
    flow.node = draft.revise(flow.node, model::Dropout{dropout->rate, false}, {});
    return flow;
  }
  // Batch normalisation whose variance and epsilon add up to 1.
  constexpr float half = 0.5F;
  flow = step.add_elementwise(
      model::BatchNorm{.epsilon = half}, {flow},
      {Values::own(affine.factors), Values::own(affine.shifts), Values::own(Numbers(channels, 0)),
       Values::own(Numbers(channels, half))});
  draft.freeze(flow.node);
  return flow;
}

Value gemm(const Step& step) {
  if (step.node.integer("transA", 0) != 0) refuse("it transposes the batch");
  Flow output = fully_connected(step, step.node.integer("transB", 0) != 0,
                                step.node.attribute("alpha", 1.0F));
  if (!step.has(2)) return output;
  Numbers bias = per_channel(step, step.constant(2), output);
  for (float& number : bias) number *= step.node.attribute("beta", 1.0F);
  return apply(step, output, {Numbers(bias.size(), 1), bias});
}

Value matmul(const Step& step) {
  const bool local = step.flow(0, Pending::positions_first).pending == Pending::positions_first;
  return local ? multiply_positions(step) : fully_connected(step, false, 1);
}

Flow add_position_biases(const Step& step, Flow flow, const Tensor& biases) {
  Draft& draft = step.translation.draft;
  const Shape shape = step.shape(flow);
  const auto* layer = draft.as<model::LocallyConnected>(flow.node);
  if (layer == nullptr || step.node.type != "Add" ||
      biases.dimensions != Dimensions{shape.height, shape.width, 1, shape.channels}) {
    refuse("it follows a Transpose, and is not the bias of a locally connected layer");
  }
  const Draft::Parameters parameters = draft.parameters(flow.node);
  Numbers sums = numbers_of(biases.floats());
  std::ranges::transform(sums, parameters[1].numbers, sums.begin(), std::plus());
  flow.node = draft.revise(flow.node, *layer, {parameters[0], Values::own(std::move(sums))});
  return flow;
}

template <class Number>
std::vector<Number> computed(const std::string& type, std::span<const Number> left,
                             std::span<const Number> right, size_t count) {
  std::vector<Number> results(count);
  for (size_t index = 0; index < count; ++index) {
    const auto a = static_cast<double>(left[index % left.size()]);
    const auto b = static_cast<double>(right[index % right.size()]);
    const double result = type == "Mul"   ? a * b
                          : type == "Div" ? a / b
                          : type == "Sub" ? a - b
                                          : a + b;
    if (std::is_integral_v<Number> && (std::isnan(result) || std::abs(result) > 0x1p53))
      refuse("a size overflows");
    results[index] = static_cast<Number>(result);
  }
  return results;
}

Tensor fold(const Step& step) {
  const Tensor& left = step.constant(0);
  const Tensor& right = step.constant(1);
  const auto size = [](const Tensor& tensor) {
    return std::pair(elements_of(tensor.dimensions), tensor.dimensions.size());
  };
  const auto [smaller, larger] = std::ranges::minmax({left, right}, {}, size);
  if (smaller.dimensions != larger.dimensions && size(smaller).first != 1)
    refuse("its constants differ in shape");
  const size_t count = size(larger).first;
  if (left.whole()) {
    return Tensor::of(larger.dimensions,
                      computed<int64_t>(step.node.type, left.integers(), right.integers(), count));
  }
  return Tensor::of(larger.dimensions, computed<float>(step.node.type, left.floats().numbers,
                                                       right.floats().numbers, count));
}

Flow sum(const Step& step) {
  Flow total = step.flow(0);
  for (size_t input = 1; input < step.node.inputs.size(); ++input) {
    if (step.flow(input).dimensions != total.dimensions) refuse("it adds maps of different shapes");
    total = step.add_elementwise(model::Add{}, {total, step.flow(input)});
  }
  return total;
}

bool is_mean_image(const Step& step, const Tensor& constant, const Flow& flow) {
  Dimensions image = step.dimensions_of(0);
  if (flow.node != 0 || flow.dimensions != image) return false;
  image[0] = 1;
  return elements_of(constant.dimensions) == elements_of(image) &&
         aligned(step, constant, flow) == image;
}

Value arithmetic(const Step& step) {
  const std::string& type = step.node.type;
  const bool reversed = step.is_constant(0);
  if (reversed && step.is_constant(1)) return fold(step);
  if (!reversed && !step.is_constant(1)) {
    if (type != "Add") refuse("it combines two maps, which only Add can");
    return sum(step);
  }
  const Flow& flow = step.flow(reversed ? 1 : 0, Pending::positions_first);
  const Tensor& constant = step.constant(reversed ? 0 : 1);
  if (flow.pending == Pending::positions_first) return add_position_biases(step, flow, constant);
  if (reversed && type == "Div") refuse("it divides by a map");
  const size_t channels = step.shape(flow).channels;
  const bool multiplies = type == "Mul" || type == "Div";
  Numbers numbers = !multiplies && is_mean_image(step, constant, flow)
                        ? numbers_of(constant.floats())
                        : per_channel(step, constant, flow);
  const bool negates_flow = type == "Sub" && reversed;
  for (float& number : numbers) {
    if (type == "Div") number = 1 / number;
    if (type == "Sub" && !reversed) number = -number;
  }
  return apply(step, flow,
               multiplies ? Affine{numbers, Numbers(channels, 0)}
                          : Affine{Numbers(channels, negates_flow ? -1 : 1), numbers});
}

Value prelu(const Step& step) {
  const Flow& input = step.flow(0);
  const Tensor& slopes = step.constant(1);
  const bool shared = elements_of(slopes.dimensions) == 1;
  const bool listed = step.translation.opset < 7 && slopes.dimensions.size() == 1;
  Numbers numbers = per_channel(step, slopes, input, listed ? std::optional(1) : std::nullopt);
  if (shared) numbers.resize(1);
  return step.add_elementwise(model::Activation{ActivationKind::prelu, 0.25F, shared}, {input},
                              {Values::own(std::move(numbers))});
}

Value batch_norm(const Step& step) {
  const Flow& input = step.flow(0);
  if (step.node.integer("training_mode", 0) != 0)
    refuse("it is in training mode, so call eval() before exporting");
  if (!has_channel_axis(step, input))
    refuse("it does not normalise the channels of the layer before");
  Draft::Parameters parameters;
  for (size_t index = 1; index <= 4; ++index) parameters.push_back(step.constant(index).floats());
  // ONNX's momentum is the share of the old statistics.
  const model::BatchNorm layer{step.node.attribute("epsilon", 1e-5F),
                               std::clamp(1 - step.node.attribute("momentum", 0.9F), 0.0F, 1.0F)};
  return step.add_elementwise(layer, {input}, std::move(parameters));
}

/// ONNX divides alpha by the size. Channels that were reshaped into the batch are groups.
Value lrn(const Step& step) {
  const Flow& input = step.flow(0);
  const Shape shape = step.shape(input);
  const Dimensions& seen = input.dimensions;
  if (seen.size() != 4 || seen[2] != shape.height || seen[3] != shape.width ||
      shape.channels % seen[1] != 0) {
    refuse("it does not run along the channels of the layer before");
  }
  const int size = narrowed(step.node.integer("size", 0));
  const model::Lrn layer{size, step.node.attribute("alpha", 1e-4F) / static_cast<float>(size),
                         step.node.attribute("beta", 0.75F), step.node.attribute("bias", 1.0F),
                         narrowed(shape.channels / seen[1])};
  return step.add_elementwise(layer, {input});
}

Value dropout(const Step& step) {
  const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
  if (step.has(2) && !std::ranges::all_of(step.constant(2).bytes, is_zero)) {
    refuse("it is in training mode, so call eval() before exporting");
  }
  const Values ratio =
      step.has(1) ? step.constant(1).floats() : Values::own({step.node.attribute("ratio", 0.5F)});
  if (ratio.numbers.size() != 1) refuse("its ratio is not one number");
  return step.add_elementwise(model::Dropout{ratio.numbers[0]}, {step.flow(0)});
}

/// Our classifier has the softmax, so this only marks the end.
Value softmax(const Step& step) {
  Flow flow = step.flow(0);
  const bool flattens = step.translation.opset < 13;
  const size_t axis =
      Step::axis(step.node.integer("axis", flattens ? 1 : -1), flow.dimensions.size());
  const auto first = flow.dimensions.begin() + static_cast<int64_t>(axis);
  if (elements_of({first, flattens ? flow.dimensions.end() : first + 1}) !=
      step.shape(flow).elements()) {
    refuse("it does not run over all of an image's scores");
  }
  flow.pending = Pending::softmax;
  return flow;
}

}  // namespace

Operators arithmetic_operators() {
  const auto activation = [](ActivationKind kind) {
    return [kind](const Step& step) {
      const float slope =
          kind == ActivationKind::leaky_relu ? step.node.attribute("alpha", 0.01F) : 0;
      return Value(step.add_elementwise(model::Activation{kind, slope}, {step.flow(0)}));
    };
  };
  return {{"Add", arithmetic},
          {"BatchNormalization", batch_norm},
          {"Div", arithmetic},
          {"Dropout", dropout},
          {"Gemm", gemm},
          {"LRN", lrn},
          {"LeakyRelu", activation(ActivationKind::leaky_relu)},
          {"LogSoftmax", softmax},
          {"MatMul", matmul},
          {"Mul", arithmetic},
          {"PRelu", prelu},
          {"Relu", activation(ActivationKind::relu)},
          {"Sigmoid", activation(ActivationKind::sigmoid)},
          {"Softmax", softmax},
          {"Sub", arithmetic},
          {"Sum", sum},
          {"Tanh", activation(ActivationKind::tanh)}};
}

}  // namespace rectifier::exchange::onnx
