#include "backend/cuda/nccl_link.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <exception>
#include <thread>

#include "base/error.h"

namespace rectifier::backend::cuda {
namespace {

/// The part of NCCL 2's interface that is used. Declaring it here lets the module be built, and run
/// on one GPU, without NCCL.
struct Nccl {
  using Communicator = void*;
  struct Id {
    std::array<char, 128> bytes;
  };
  static constexpr int uint8 = 1;
  static constexpr int float32 = 7;
  static constexpr int sum = 0;

  template <class Function>
  Function* find(const char* name) const {
    void* address = dlsym(library, name);
    if (address == nullptr) fail("This NCCL has no {}; install version 2.13 or newer.", name);
    return reinterpret_cast<Function*>(address);
  }

  using Transfer = int(void*, size_t, int, int, Communicator, cudaStream_t);
  using Reduce = int(const void*, void*, size_t, int, int, Communicator, cudaStream_t);
  using Join = int(Communicator*, int, Id, int);

  void* library;
  int (*make_id)(Id*) = find<int(Id*)>("ncclGetUniqueId");
  Join* join = find<Join>("ncclCommInitRank");
  int (*destroy)(Communicator) = find<int(Communicator)>("ncclCommDestroy");
  int (*abort)(Communicator) = find<int(Communicator)>("ncclCommAbort");
  int (*start_group)() = find<int()>("ncclGroupStart");
  int (*end_group)() = find<int()>("ncclGroupEnd");
  Transfer* send = find<Transfer>("ncclSend");
  Transfer* receive = find<Transfer>("ncclRecv");
  Reduce* all_reduce = find<Reduce>("ncclAllReduce");
  int (*pending_error)(Communicator, int*) = find<int(Communicator, int*)>("ncclCommGetAsyncError");
  const char* (*last_error)(Communicator) = find<const char*(Communicator)>("ncclGetLastError");
};

class NcclLink final : public Link {
 public:
  NcclLink(void* library, const Meeting& meeting, cudaStream_t work) : nccl_{library}, work_(work) {
    Nccl::Id id{};
    if (meeting.rank == 0) succeed(nccl_.make_id(&id));
    meeting.broadcast(std::as_writable_bytes(std::span(id.bytes)));
    succeed(nccl_.join(&communicator_, meeting.ranks, id, meeting.rank));
    watch_ = std::jthread([this](const std::stop_token& stop) { keep_watch(stop); });
  }

  /// After an error the other ranks may never send what this one's streams are waiting for.
  ~NcclLink() override {
    const bool failing = std::uncaught_exceptions() > 0;
    if (!failing) cudaStreamSynchronize(work_);
    watch_ = {};
    (failing ? nccl_.abort : nccl_.destroy)(communicator_);
  }
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    succeed(nccl_.start_group());
    for (const auto& [peer, data, bytes] : sends) {
      succeed(nccl_.send(data, bytes, Nccl::uint8, peer, communicator_, work_));
    }
    for (const auto& [peer, data, bytes] : receives) {
      succeed(nccl_.receive(data, bytes, Nccl::uint8, peer, communicator_, work_));
    }
    succeed(nccl_.end_group());
  }

  void start_sum(float* values, size_t count) override {
    order_after(sums_.get(), work_, event_);
    succeed(nccl_.all_reduce(values, values, count, Nccl::float32, Nccl::sum, communicator_,
                             sums_.get()));
  }

  void finish_sums() override { order_after(work_, sums_.get(), event_); }

 private:
  /// After a fault of the network, NCCL's kernels never end. Aborting them would let half a sum
  /// reach the weights and a checkpoint, so the process ends, and with it the other ranks.
  void keep_watch(const std::stop_token& stop) const {
    for (int status = 0; !stop.stop_requested();) {
      nccl_.pending_error(communicator_, &status);
      if (status != 0) {
        std::fprintf(stderr,
                     "error: NCCL lost its link to another GPU (%s); start again, with --resume "
                     "for a run.\n",
                     nccl_.last_error(communicator_));
        _exit(1);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }

  void succeed(int status) const {
    if (status == 0) return;
    fail(
        "NCCL failed with error {} ({}); give each rank a GPU of its own, use --device cpu, or see "
        "why with "
        "NCCL_DEBUG=INFO.",
        status, nccl_.last_error(nullptr));
  }

  Nccl nccl_;
  cudaStream_t work_;
  Stream sums_ = make_stream(Priority::high);
  Event event_ = make_event();
  Nccl::Communicator communicator_ = nullptr;
  std::jthread watch_;
};

}  // namespace

std::unique_ptr<Link> make_nccl_link(void* library, const Meeting& meeting, cudaStream_t work) {
  return std::make_unique<NcclLink>(library, meeting, work);
}

}  // namespace rectifier::backend::cuda
