#pragma once

#include <span>

#include "backend/cuda/job.h"

// The jobs whose kernels also run on the host. Together they cover every operation.
namespace rectifier::backend::cuda {

/// A job for the first of `operations`, and for those after it that the same kernel can take.
Job portable_job(const Target& target, std::span<const Operation> operations);

Job job_for(const Target& target, const Augment& operation);
Job job_for(const Target& target, const TailForward& operation);
Job job_for(const Target& target, const TailBackward& operation);
Job job_for(const Target& target, const PyramidForward& operation);
Job job_for(const Target& target, const PyramidBackward& operation);
Job job_for(const Target& target, const Softmax& operation);
Job job_for(const Target& target, const Gather& operation);
Job job_for(const Target& target, const Moments& operation);
Job job_for(const Target& target, const Clip& operation);
Job job_for(const Target& target, const Trim& operation);
Job job_for(const Target& target, const CutWindows& operation);
Job average_job(const Target& target, const PyramidForward& operation);
Job average_job(const Target& target, const PyramidBackward& operation);
/// The tail's input first goes through `norm`, unless that is empty.
Job elementwise_job(const Target& target, const TailForward& operation, const Norm& norm);
/// Takes a NormForward, and its tail if it can.
Job norm_job(const Target& target, std::span<const Operation> operations);
/// Each takes all the operations of its kind at the start of `operations`.
Job accumulate_job(const Target& target, std::span<const Operation> operations);
Job update_job(const Target& target, std::span<const Operation> operations);

/// Without tensor cores: for locally connected layers, and for shapes that no library takes.
Job job_for(const Target& target, const ProductForward& operation);
Job job_for(const Target& target, const InputGradient& operation);
Job job_for(const Target& target, const WeightGradient& operation);

/// Backend::assemble.
void assemble(const Queue& queue, ElementType type, int64_t pixels, const Patch& to,
              std::span<const Patch> parts);
/// Widens bf16 to f32.
void widen(const Queue& queue, const void* from, float* to, int64_t count);
/// Fills bf16 or f32 memory with numbers between -1 and 1 that depend only on `seed`.
void fill_with_noise(const Queue& queue, void* to, ElementType type, int64_t count, uint64_t seed);

/// True if a job that takes both the tensor's writer and its reader need not store it.
bool has_one_reader(const Program& program, TensorId tensor);

/// Refuses a layer that is past one of the kernels' limits.
[[noreturn]] void refuse_size(const Operation& operation);

}  // namespace rectifier::backend::cuda
