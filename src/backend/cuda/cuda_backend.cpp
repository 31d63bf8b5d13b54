#include <algorithm>

#include "backend/cuda/dense_update.h"
#include "backend/cuda/job_kernel.h"
#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/module.h"
#include "backend/cuda/nccl_link.h"
#include "backend/cuda/peaks.h"
#include "backend/cuda/step_graph.h"
#include "backend/cuda/tuner.h"
#include "base/error.h"

namespace rectifier::backend::cuda {
namespace {

constexpr int oldest_major = 8;  // Ampere, the first with bf16
/// What a plan must leave free: the libraries' code and workspaces, and batches on their way.
constexpr size_t reserve = size_t{768} << 20;

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "start");
  return properties;
}

std::string describe_gpu(const cudaDeviceProp& gpu) {
  return fmt::format("{}, {} GB", gpu.name, (gpu.totalGlobalMem + (1U << 29)) >> 30);
}

class GraphKernel final : public JobKernel {
 public:
  GraphKernel(Job job, Backend& backend, const Program& program)
      : JobKernel(std::move(job)), backend_(backend), program_(program) {}

  void run(const Frame& frame, const Batch& batch) override {
    const auto alone = backend_.link(program_, {{this, frame}});
    alone->run(batch);
    backend_.synchronize();
  }

 private:
  Backend& backend_;
  const Program& program_;
};

class CudaBackend final : public Backend {
 public:
  /// The device must be the current one.
  CudaBackend(int index, Precision precision, ThreadPool& pool, LoadNccl load_nccl)
      : load_nccl_(load_nccl),
        index_(index),
        precision_(precision),
        gpu_(properties_of(index)),
        queue_{.stream = main_.get(), .launches_early = gpu_.major >= 9},
        feed_(memory_, pool, main_.get()),
        tuner_(gpu_, memory_, queue_) {}

  ~CudaBackend() override { cudaStreamSynchronize(main_.get()); }
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  std::string device() const override { return fmt::format("cuda:{}", index_); }
  std::string description() const override {
    return fmt::format("{}, {}, cuDNN {}", describe_gpu(gpu_),
                       precision_ == Precision::mixed ? "bf16" : "fp32", Cudnn::version());
  }
  Precision precision() const override { return precision_; }
  Peaks measure_peaks() override {
    select();
    return cuda::measure_peaks(activation_type(), memory_, queue_);
  }

  ElementType activation_type() const override { return element_type_for(precision_); }
  ElementType weight_type(const Product& /*product*/, bool /*training*/) const override {
    return activation_type();
  }
  InputForm input_form(const Product& /*first*/) const override {
    return input_form_for(precision_);
  }

  std::unique_ptr<Kernel> make_kernel(const Program& program,
                                      std::span<const Operation> operations) override {
    select();
    return std::make_unique<GraphKernel>(make_job({program, gpu_.multiProcessorCount}, operations),
                                         *this, program);
  }

  std::unique_ptr<Executable> link(const Program& program, std::vector<Launch> launches) override {
    select();
    return std::make_unique<StepGraph>(Lanes{index_, queue_, side_.get(), feed_, memory_},
                                       program.batch, launches);
  }

  size_t memory_budget() const override {
    select();
    const size_t free = DeviceMemory::free_bytes();
    const size_t spare = reserve + free / 32;
    return free - std::min(free, spare);
  }
  bool shares_host_memory() const override { return false; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    select();
    auto memory = memory_.allocate(bytes);
    check(cudaMemsetAsync(memory.get(), 0, bytes, main_.get()), "clear memory");
    return memory;
  }
  void upload(void* device_memory, const void* host_memory, size_t bytes) override {
    copy(device_memory, host_memory, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* host_memory, const void* device_memory, size_t bytes) override {
    copy(host_memory, device_memory, bytes, cudaMemcpyDeviceToHost);
  }
  void synchronize() override { check(cudaStreamSynchronize(main_.get()), "finish a step"); }
  size_t peak_bytes() const override { return memory_.peak(); }

  std::unique_ptr<Link> connect(const Meeting& meeting) override {
    select();
    return make_nccl_link(load_nccl_(), meeting, main_.get());
  }
  void assemble(ElementType type, int64_t pixels, const Patch& to,
                std::span<const Patch> parts) override {
    select();
    cuda::assemble({.stream = main_.get()}, type, pixels, to, parts);
  }

  void expect_images(int64_t count, size_t bytes) override { feed_.expect_images(count, bytes); }

  std::string tuning() const override { return tuner_.choices().text(); }
  void restore_tuning(const std::string& tuning) override { tuner_.choices().restore(tuning); }

 private:
  /// The current device belongs to the thread, and the caller may have several.
  void select() const { check(cudaSetDevice(index_), "start"); }

  Job make_job(const Target& target, std::span<const Operation> operations) {
    if (auto job = dense_update_job(target, operations)) return std::move(*job);
    const auto pass = ProductPass::of(operations.front());
    return pass ? tuner_.choose(target, operations, *pass) : portable_job(target, operations);
  }

  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind direction) {
    select();
    check(cudaMemcpyAsync(to, from, bytes, direction, main_.get()), "copy a tensor");
    synchronize();
  }

  LoadNccl load_nccl_;
  int index_;
  Precision precision_;
  cudaDeviceProp gpu_;
  Stream main_ = make_stream(Priority::high);
  Stream side_ = make_stream(Priority::low);
  Queue queue_;
  DeviceMemory memory_;
  Feed feed_;
  Tuner tuner_;
};

std::vector<DeviceInfo> list_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "be listed");
  std::vector<DeviceInfo> gpus;
  for (int index = 0; index < count; ++index) {
    const cudaDeviceProp gpu = properties_of(index);
    gpus.push_back({fmt::format("cuda:{}", index), describe_gpu(gpu), ""});
    if (gpu.major >= oldest_major) continue;
    gpus.back().problem =
        fmt::format("it has compute capability {}.{}, and Rectifier needs {}.0 (Ampere) or newer",
                    gpu.major, gpu.minor, oldest_major);
  }
  return gpus;
}

std::unique_ptr<Backend> open_gpu(int index, Precision precision, ThreadPool& pool,
                                  LoadNccl load_nccl) {
  check(cudaSetDevice(index), "start");
  auto backend = std::make_unique<CudaBackend>(index, precision, pool, load_nccl);
  if (backend->memory_budget() == 0) {
    fail("The GPU has only {} MB of memory free; stop other programs that use it.",
         DeviceMemory::free_bytes() >> 20);
  }
  return backend;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Module rectifier_cuda_module{list_gpus, open_gpu};

}  // namespace rectifier::backend::cuda
