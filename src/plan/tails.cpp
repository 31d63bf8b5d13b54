#include "plan/tails.h"

namespace rectifier::plan {
namespace {

using backend::Saved;
using model::ActivationKind;

bool invertible(const model::Activation& activation) {
  return activation.kind != ActivationKind::leaky_relu || activation.slope > 0;
}

}  // namespace

bool accepts(const backend::TailForward& op, Stage stage, const model::Activation& activation) {
  const backend::Tail& tail = op.tail;
  const bool activated = tail.activation.kind != ActivationKind::identity;
  if (tail.dropout || tail.pool) return false;
  // The sum is not kept, so the gradient must come from the output.
  if (op.addend != backend::no_tensor) {
    return !activated && stage == Stage::activation && invertible(activation);
  }
  if (tail.lrn) return stage == Stage::pool;
  return !activated || stage > Stage::activation;
}

Saved choose_saved(const backend::Tail& tail, bool fuse) {
  if (tail.activation.kind == ActivationKind::identity && !tail.lrn) return Saved::nothing;
  const bool keeps_values = !tail.lrn && !tail.dropout && (!tail.pool || tail.max_pools());
  return fuse && invertible(tail.activation) && keeps_values ? Saved::output : Saved::input;
}

}  // namespace rectifier::plan
