#pragma once

#include "backend/cpu/kept_weights.h"
#include "backend/cpu/kernels.h"

// A fully connected layer on the windows of dense testing. A picture's windows are much alike, and
// only the mean of their results is wanted. So the mean window is multiplied in int16, and each
// window's difference from it in int8, at twice the rate. The results are then shifted to have the
// mean window's result as their mean, which cancels most of int8's error.
namespace rectifier::backend::cpu {

/// Whether the program classifies windows, and has enough to gain. A lone classifier has not.
bool suits_differences(const Program& program, const ProductPass& op);

/// `bytes` is `machine` with byte_routines(). Neighbouring samples with the same `draw` are windows
/// of one picture.
KernelPointer make_window_product(const Machine& machine, const Machine& bytes, WeightForms& forms,
                                  const Program& program, const ProductPass& op);

}  // namespace rectifier::backend::cpu
