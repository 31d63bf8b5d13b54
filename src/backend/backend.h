#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/link.h"
#include "backend/program.h"
#include "base/function_ref.h"
#include "base/sample.h"

// All that the planner knows of a device.
namespace rectifier::backend {

enum class Precision : uint8_t { mixed, fp32 };

/// What changes from one run of a program to the next.
struct Batch {
  /// At most Program::batch; none for a closing update. Without an Augment they have no pixels.
  std::span<const Sample> samples;
  int whole_size = 0;  ///< the images of all of this step's micro-batches
  bool first = true;   ///< the step's first micro-batch
  float rate = 0;
  int64_t step = 0;
  /// Changes whenever the weights do, so a kernel knows when to remake its own form of them.
  uint64_t weights_version = 0;
  /// The same for constant tensors, which change only when weights are loaded.
  uint64_t constants_version = 0;

  int size() const { return static_cast<int>(samples.size()); }
};

/// Where a kernel's tensors are, in the device's memory. Every address is aligned to 256 bytes
/// (weights borrowed from a file to 4), and stays the same for the life of an Executable.
struct Frame {
  /// By TensorId. Null for a tensor that one fused kernel both makes and uses up.
  std::span<void* const> addresses;
  void* scratch = nullptr;

  template <class T = void>
  T* at(TensorId tensor) const {
    return tensor == no_tensor ? nullptr : static_cast<T*>(addresses[tensor]);
  }
};

/// Runs one operation, or several in a row as one.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// The method, for `inspect --plan`.
  virtual std::string name() const = 0;
  virtual size_t operation_count() const { return 1; }
  virtual size_t scratch_bytes() const { return 0; }
  /// True if it may still be running while later kernels start. Its tensors and scratch then stay
  /// its own until the program ends.
  virtual bool overlaps() const { return false; }
  /// Must write each tensor of its operations that has an address, for batch.size() images.
  virtual void run(const Frame& frame, const Batch& batch) = 0;
};

struct Launch {
  Kernel* kernel = nullptr;
  Frame frame;
};

/// Kernels in order, bound to their memory.
class Executable {
 public:
  virtual ~Executable() = default;

  /// May return before the device has finished, but not before it has done with `batch`.
  virtual void run(const Batch& batch) = 0;
};

/// The form in which a back end wants the input of a first convolution. See Augment.
struct InputForm {
  bool fold = false;  ///< fold the stride and the padding into the input
  int channel_multiple = 1;
};

/// What the device was measured to do at best, in the back end's precision.
struct Peaks {
  double multiply_adds_per_second = 0;
  double bytes_per_second = 0;
};

/// What a device needs to find the other ranks' devices.
struct Meeting {
  int rank = 0;
  int ranks = 1;
  FunctionRef<void(std::span<std::byte>)> broadcast;  ///< gives every rank the first one's bytes
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// As --device names it: "cpu", "cuda:0".
  virtual std::string device() const = 0;
  /// The hardware and the arithmetic, for people.
  virtual std::string description() const = 0;
  virtual Precision precision() const = 0;
  /// Takes a fraction of a second. Zeros mean that the back end cannot say.
  virtual Peaks measure_peaks() { return {}; }

  virtual ElementType activation_type() const = 0;
  /// The type in which the product's kernels read weights. If it is not f32, the planner keeps a
  /// copy in that type beside the master weights.
  virtual ElementType weight_type(const Product& product, bool training) const = 0;
  virtual InputForm input_form(const Product& first) const = 0;

  /// A kernel for the first of `operations`, and for as many of those after it as it can fuse.
  /// The program outlives the kernel.
  virtual std::unique_ptr<Kernel> make_kernel(const Program& program,
                                              std::span<const Operation> operations) = 0;
  /// By default the kernels run one after the other. The launches may be any part of a program.
  virtual std::unique_ptr<Executable> link(const Program& program, std::vector<Launch> launches);

  /// The bytes that a plan may take.
  virtual size_t memory_budget() const = 0;
  /// True if the device reads the host's memory in place. The defaults below suit such a device.
  virtual bool shares_host_memory() const { return true; }
  /// Zeroed memory.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes);
  /// Both wait for earlier work and for the copy.
  virtual void upload(void* device_memory, const void* host_memory, size_t bytes);
  virtual void download(void* host_memory, const void* device_memory, size_t bytes);
  virtual void synchronize() {}
  /// The most of the device's memory that this process has held.
  virtual size_t peak_bytes() const;

  /// A link for the device's memory, or null if the host's serves. All ranks call it together.
  virtual std::unique_ptr<Link> connect(const Meeting& /*meeting*/) { return nullptr; }
  /// Makes each element of `to` the sum of those of `parts`, which lie within it, or else 0. An
  /// image has `pixels`.
  virtual void assemble(ElementType type, int64_t pixels, const Patch& to,
                        std::span<const Patch> parts);

  /// Says that samples with keys below `count`, of `bytes` in all, will come again and again.
  virtual void expect_images(int64_t /*count*/, size_t /*bytes*/) {}

  /// The choices made by timing, as text. A run stores them, and a resume hands them back before
  /// any kernel is made, so that its arithmetic is the same.
  virtual std::string tuning() const { return {}; }
  virtual void restore_tuning(const std::string& /*tuning*/) {}
};

}  // namespace rectifier::backend
