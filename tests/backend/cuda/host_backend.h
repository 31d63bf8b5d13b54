#pragma once

#include <memory>

#include "backend/cuda/job_kernel.h"
#include "backend/cuda/kernels/jobs.h"
#include "base/memory.h"

namespace rectifier::test {

/// The CUDA back end's portable kernels on the host, with loops for blocks and threads.
class HostBackend : public backend::Backend {
 public:
  /// With few processors, threads walk over many cells, as they do at real sizes.
  HostBackend(backend::Precision precision, int processors)
      : precision_(precision), processors_(processors) {}

  std::string device() const override { return "host"; }
  std::string description() const override { return "the GPU's kernels on the host"; }
  backend::Precision precision() const override { return precision_; }
  ElementType activation_type() const override {
    return backend::cuda::element_type_for(precision_);
  }
  ElementType weight_type(const backend::Product& /*product*/, bool /*training*/) const override {
    return activation_type();
  }
  backend::InputForm input_form(const backend::Product& /*first*/) const override {
    return backend::cuda::input_form_for(precision_);
  }
  size_t memory_budget() const override { return memory_limit() / 2; }
  bool shares_host_memory() const override { return false; }

  std::unique_ptr<backend::Kernel> make_kernel(
      const backend::Program& program, std::span<const backend::Operation> operations) override {
    return std::make_unique<AtOnce>(make_job({program, processors_}, operations));
  }

  void assemble(ElementType type, int64_t pixels, const backend::Patch& to,
                std::span<const backend::Patch> parts) override {
    backend::cuda::assemble({}, type, pixels, to, parts);
  }

 private:
  virtual backend::cuda::Job make_job(const backend::cuda::Target& target,
                                      std::span<const backend::Operation> operations) {
    return backend::cuda::portable_job(target, operations);
  }

  class AtOnce final : public backend::cuda::JobKernel {
   public:
    using JobKernel::JobKernel;

    void run(const backend::Frame& frame, const backend::Batch& batch) override {
      const backend::cuda::Step step = backend::cuda::step_of(batch);
      job().enqueue({.step = &step, .samples = batch.samples.data()}, frame);
    }
  };

  backend::Precision precision_;
  int processors_;
};

}  // namespace rectifier::test
