// Operators that make constants, work with sizes, or only change how numbers are seen.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "exchange/onnx_forms.h"
#include "exchange/onnx_translation.h"

namespace rectifier::exchange::onnx {
namespace {

constexpr size_t most_dimensions = 8;

Tensor list_of(const Integers& numbers) { return Tensor::of({std::ssize(numbers)}, numbers); }

Integers read_list(const Step& step, size_t input) {
  if (step.dimensions(input).size() > 1) refuse("it works on a tensor that is not a list of sizes");
  return *step.integers("list", input);
}

/// The first input under other dimensions.
Value viewed(const Step& step, const Dimensions& dimensions) {
  if (dimensions.size() > most_dimensions ||
      elements_of(dimensions) != elements_of(step.dimensions(0)) || elements_of(dimensions) < 0) {
    refuse("it cannot make {} of {}", dimensions, step.dimensions(0));
  }
  Value value = step.is_constant(0) ? step.value(0) : step.flow(0, Flow::Pending::softmax);
  std::visit([&](auto& held) { held.dimensions = dimensions; }, value);
  return value;
}

Value constant(const Step& step) {
  if (step.node.attributes.size() != 1) refuse("it has no single value");
  const Attribute& value = step.node.attributes.begin()->second;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* integer = std::get_if<int64_t>(&value)) return Tensor::of({}, Integers{*integer});
  if (const auto* real = std::get_if<float>(&value)) return Tensor::of({}, std::vector{*real});
  if (const auto* integers = std::get_if<Integers>(&value)) return list_of(*integers);
  const auto reals = step.node.attribute(step.node.attributes.begin()->first, std::vector<float>{});
  return Tensor::of({std::ssize(reals)}, reals);
}

Tensor filled(const Step& step, const Dimensions& dimensions, const Tensor& number) {
  if (elements_of(number.dimensions) != 1 || dimensions.size() > most_dimensions) {
    refuse("it repeats something other than one number");
  }
  const int64_t count = elements_of(dimensions);
  step.spend(count);
  if (number.whole()) return Tensor::of(dimensions, Integers(count, number.integers()[0]));
  return Tensor::of(dimensions, std::vector(count, number.floats().numbers[0]));
}

Value constant_of_shape(const Step& step) {
  return filled(step, read_list(step, 0),
                step.node.attribute("value", Tensor::of({}, std::vector{0.0F})));
}

/// Every kind of floating point is fp32 here, and every kind of whole number 64 bits.
Value cast(const Step& step, DataType type) {
  const bool to_whole = Tensor{.type = type}.whole();
  const auto* tensor = std::get_if<Tensor>(&step.value(0));
  if (tensor != nullptr && (size_of(type) == 0 || size_of(tensor->type) == 0)) {
    return Tensor{tensor->dimensions, DataType::other};
  }
  if (size_of(type) == 0 || (to_whole && (tensor == nullptr || !tensor->whole()))) {
    refuse("it rounds to whole numbers");
  }
  if (tensor == nullptr || tensor->whole() == to_whole) return step.value(0);
  return Tensor::of(tensor->dimensions, step.constant(0).floats());
}

Integers part_of(const Integers& list, int64_t start, int64_t end) {
  const int64_t count = std::ssize(list);
  const auto place = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + count : index, 0, count);
  };
  return {list.begin() + place(start), list.begin() + std::max(place(start), place(end))};
}

Value shape(const Step& step) {
  return list_of(part_of(step.dimensions(0), step.node.integer("start", 0),
                         step.node.integer("end", INT64_MAX)));
}

Value slice(const Step& step) {
  const Integers starts = step.integers("starts", 1).value_or(Integers{});
  const Integers ends = step.integers("ends", 2).value_or(Integers{});
  if (starts.size() != 1 || ends.size() != 1 ||
      step.integers("steps", 4).value_or(Integers{1}) != Integers{1}) {
    refuse("it does not take one run of a list of sizes");
  }
  return list_of(part_of(read_list(step, 0), starts[0], ends[0]));
}

Value gather(const Step& step) {
  if (!step.is_constant(0)) return gather_bins(step);
  const Integers list = read_list(step, 0);
  Integers taken = read_list(step, 1);
  for (int64_t& entry : taken) entry = list[Step::axis(entry, list.size())];
  return Tensor::of(step.dimensions(1), taken);
}

Value concat(const Step& step) {
  if (!step.is_constant(0)) return join_levels(step);
  Integers whole;
  for (size_t input = 0; input < step.node.inputs.size(); ++input) {
    std::ranges::copy(read_list(step, input), std::back_inserter(whole));
  }
  return list_of(whole);
}

Value reshape(const Step& step) {
  const Dimensions& before = step.dimensions(0);
  Dimensions after = step.integers("shape", 1).value_or(Integers{});
  for (size_t axis = 0; axis < std::min(after.size(), before.size()); ++axis) {
    if (after[axis] == 0 && step.node.integer("allowzero", 0) == 0) after[axis] = before[axis];
  }
  if (const auto rest = std::ranges::find(after, -1); rest != after.end()) {
    *rest = 1;
    *rest = elements_of(before) / std::max<int64_t>(elements_of(after), 1);
  }
  return viewed(step, after);
}

Value flatten(const Step& step) {
  const int64_t axis = step.node.integer("axis", 1);
  const Dimensions& before = step.dimensions(0);
  return viewed(
      step, {elements_of(part_of(before, 0, axis)), elements_of(part_of(before, axis, INT64_MAX))});
}

std::set<size_t> axes_of(const Integers& axes, size_t rank) {
  std::set<size_t> places;
  for (const int64_t axis : axes) places.insert(Step::axis(axis, rank));
  return places;
}

Value squeeze(const Step& step) {
  const Dimensions& before = step.dimensions(0);
  const std::set<size_t> axes =
      axes_of(step.integers("axes", 1).value_or(Integers{}), before.size());
  Dimensions after;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    // A batch of one stands for any, so it stays.
    const bool goes =
        axes.empty() ? before[axis] == 1 && (axis > 0 || step.is_constant(0)) : axes.contains(axis);
    if (!goes) after.push_back(before[axis]);
  }
  return viewed(step, after);
}

Value unsqueeze(const Step& step) {
  Dimensions after = step.dimensions(0);
  const Integers axes = step.integers("axes", 1).value_or(Integers{});
  for (const size_t axis : axes_of(axes, after.size() + axes.size())) {
    after.insert(after.begin() + static_cast<int64_t>(std::min(axis, after.size())), 1);
  }
  return viewed(step, after);
}

Value transpose(const Step& step) {
  if (!step.is_constant(0)) return swap_positions(step);
  const Tensor& matrix = step.constant(0);
  const Dimensions& sides = matrix.dimensions;
  if (sides.size() != 2 || step.node.attribute("perm", Integers{1, 0}) != Integers{1, 0}) {
    refuse("it transposes a constant that is not a matrix");
  }
  return Tensor::of({sides[1], sides[0]}, transposed(matrix.floats().numbers, sides[0], sides[1]));
}

}  // namespace

Operators plumbing_operators() {
  return {
      {"Cast",
       [](const Step& step) {
         return cast(step, static_cast<DataType>(step.node.integer("to", 0)));
       }},
      {"CastLike",
       [](const Step& step) {
         return cast(step,
                     step.is_constant(1) ? std::get<Tensor>(step.value(1)).type : DataType::f32);
       }},
      {"Concat", concat},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Expand",
       [](const Step& step) { return filled(step, read_list(step, 1), step.constant(0)); }},
      {"Flatten", flatten},
      {"Gather", gather},
      {"Identity", [](const Step& step) { return step.value(0); }},
      {"Reshape", reshape},
      {"Shape", shape},
      {"Slice", slice},
      {"Squeeze", squeeze},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace rectifier::exchange::onnx
