#include "plan/weight_keeper.h"

#include "base/error.h"
#include "plan/fetching.h"
#include "plan/lowering.h"

namespace rectifier::plan {
namespace {

std::string slot_name(Slot slot, const std::string& parameter) {
  if (slot == Slot::velocity) return velocity_name(parameter);
  return slot == Slot::squares ? squares_name(parameter) : average_name(parameter);
}

}  // namespace

void WeightKeeper::load_weights(const model::ValueSource& source) {
  for (int index = 0; index < std::ssize(parameters()); ++index) {
    if (learns(parameters()[index], options_)) {
      replace(index, source(index));
      continue;
    }
    if (options_.training) frozen_[index] = kept(source(index));
    store_.supply(program_, own_parameter(index),
                  [&] { return own_rows(index, folded_.values(index, source)); });
  }
}

void WeightKeeper::replace(int index, const model::Values& whole) {
  const model::Parameter& parameter = own_parameter(index);
  if (parameter.elements() == 0) return;
  const model::Values values = own_rows(index, whole);
  store_.supply(program_, parameter, [&] { return model::Values(values); });
  // A step whose updates come later reads only the copy, if there is one.
  if (find_tensor(program_, parameter.name) == nullptr)
    store_.put(parameter.name, parameter, values);
  if (has(Slot::average, index)) put(Slot::average, index, whole);
}

bool WeightKeeper::has(Slot slot, int index) const {
  const model::Parameter& wanted = parameters().at(index);
  if (!learns(wanted, options_)) return false;
  if (slot == Slot::average) return options_.averaging > 0;
  return wanted.role != model::Role::statistics &&
         (slot == Slot::velocity || options_.optimiser == Optimiser::adamw);
}

void WeightKeeper::load(Slot slot, const model::ValueSource& source) {
  for (int index = 0; index < std::ssize(parameters()); ++index) {
    if (has(slot, index)) put(slot, index, source(index));
  }
}

model::Values WeightKeeper::weights(int index) const {
  if (!options_.training) fail("An engine that does not train keeps no weights to give.");
  return frozen_.contains(index) ? frozen_.at(index) : get(parameters().at(index).name, index);
}

model::Values WeightKeeper::values(Slot slot, int index) const {
  const std::string name = slot_name(slot, parameters().at(index).name);
  if (!has(slot, index)) fail("The engine has no {}.", name);
  return get(name, index);
}

model::Values WeightKeeper::gradients(int index) const {
  if (!options_.keep_gradients) fail("The engine was not asked to keep its gradients.");
  return get(gradient_name(parameters().at(index).name), index);
}

const model::Parameter& WeightKeeper::own_parameter(int index) const {
  return part_ != nullptr ? part_->graph.parameters[index] : parameters()[index];
}

model::Values WeightKeeper::own_rows(int index, const model::Values& whole) const {
  if (part_ == nullptr) return whole;
  require_size(parameters()[index], whole);
  return part_->slice(index, whole);
}

/// An average has a copy in another type wherever the weights do.
void WeightKeeper::put(Slot slot, int index, const model::Values& whole) {
  const model::Parameter& parameter = own_parameter(index);
  if (parameter.elements() == 0) return;
  const model::Values values = own_rows(index, whole);
  const std::string name = slot_name(slot, parameter.name);
  store_.put(name, parameter, values);
  const backend::Tensor* copy = find_tensor(program_, copy_name(parameter.name));
  if (slot == Slot::average && copy != nullptr) {
    store_.put(copy_name(name), parameter, values, copy->type);
  }
}

/// The tensor `name`, which has the form of a parameter.
model::Values WeightKeeper::get(const std::string& name, int index) const {
  if (part_ == nullptr) return store_.get(name, parameters()[index]);
  return fetch_whole(*options_.ranks, *part_, store_, name, index);
}

}  // namespace rectifier::plan
