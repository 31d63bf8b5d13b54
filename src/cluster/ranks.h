#pragma once

#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/function_ref.h"
#include "cluster/transport.h"

namespace rectifier::cluster {

/// The processes that work on one job. Every rank makes the same calls in the same order, and each
/// call waits for the ranks that it needs. It throws, and does not hang, if one has failed or died.
class Ranks {
 public:
  /// A process that works alone, for which every call is cheap.
  Ranks();
  explicit Ranks(std::unique_ptr<Transport> transport);

  // These ask no other rank.
  int index() const { return transport_->index(); }
  int count() const { return transport_->count(); }
  bool first() const { return index() == 0; }
  /// Among the ranks on this machine.
  int local_index() const { return local_index_; }
  int local_count() const { return local_count_; }
  /// The ranks that may run on the same cores as this one, itself included.
  int core_sharers() const { return core_sharers_; }
  backend::Link& link() const { return *transport_; }
  /// Throws if another rank has failed. Long work that needs no other rank calls it now and then.
  void check() const { transport_->check(); }

  /// By rank.
  std::vector<std::string> all_gather(std::string_view mine) const;
  /// The same on the first rank, and nothing on the others.
  std::vector<std::string> gather(std::string_view mine) const;
  /// The first rank's.
  std::string broadcast(std::string_view mine) const;
  /// Each bit that is set on some rank.
  unsigned any(unsigned flags) const;
  void barrier() const { any(0); }

  /// Every rank's values, one rank after the other.
  template <class T>
  std::vector<T> join(std::span<const T> mine) const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all;
    for (const std::string& part :
         all_gather({reinterpret_cast<const char*>(mine.data()), mine.size_bytes()})) {
      if (part.empty()) continue;
      all.resize(all.size() + part.size() / sizeof(T));
      std::memcpy(static_cast<void*>(&all[all.size() - part.size() / sizeof(T)]), part.data(),
                  part.size());
    }
    return all;
  }
  /// A value from each rank.
  template <class T>
  std::vector<T> each(const T& mine) const {
    return join(std::span(&mine, 1));
  }

  /// Refuses unless all ranks have the same lines, and quotes the first that differs. `what` is
  /// plural: "settings", "images".
  void require_same(std::string_view what, std::string_view lines) const;

  /// Runs `work` on each machine's first rank and then on the others, so that they find what it
  /// has cached. `work` must need no other rank.
  void in_turn(FunctionRef<void()> work) const;

  /// Runs one job, named `name` on all ranks, and returns when all have finished. An exception on
  /// any rank comes out on every one, and several ranks can then not work together again.
  void together(std::string_view name, FunctionRef<void()> job) const;

 private:
  std::vector<std::string> pass(std::string_view mine, Range senders, Range receivers) const;

  std::unique_ptr<Transport> transport_;
  int local_index_ = 0;
  int local_count_ = 1;
  int core_sharers_ = 1;
};

/// The ranks that mpirun or srun started with this process, which it joins at the first call.
const Ranks& world();

/// The mpirun of the MPI that world() would use.
std::filesystem::path find_launcher();

}  // namespace rectifier::cluster
