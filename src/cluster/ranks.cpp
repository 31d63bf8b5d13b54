#include "cluster/ranks.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "base/error.h"

namespace rectifier::cluster {
namespace {

using backend::Message;

class Alone final : public Transport {
 public:
  int index() const override { return 0; }
  int count() const override { return 1; }
  void check() override {}
  void abandon(const Failure& /*failure*/) override {}

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    if (!sends.empty()) std::memcpy(receives[0].data, sends[0].data, sends[0].bytes);
  }
  void start_sum(float* /*values*/, size_t /*count*/) override {}
  void finish_sums() override {}
};

/// Where a rank runs.
struct Seat {
  std::array<char, 256> machine{};
  cpu_set_t cores{};
};

Seat own_seat() {
  Seat seat;
  gethostname(seat.machine.data(), seat.machine.size() - 1);
  sched_getaffinity(0, sizeof(seat.cores), &seat.cores);
  return seat;
}

/// The line of `text` that holds `position`, for a message.
std::string quote_line(std::string_view text, size_t position) {
  if (position >= text.size()) return "nothing more";
  const size_t start = text.substr(0, position).rfind('\n') + 1;
  return fmt::format("'{}'", text.substr(start, text.find('\n', position) - start));
}

Failure current_failure() {
  try {
    throw;
  } catch (const Stopped& stopped) {
    return {Failure::Kind::stopped, stopped.what()};
  } catch (const InputError& error) {
    return {Failure::Kind::input, error.what()};
  } catch (const std::bad_alloc&) {
    return {.message = "Memory ran out; try a smaller --batch, or fewer ranks on each machine."};
  } catch (const std::exception& error) {
    return {.message = error.what()};
  } catch (...) {
    return {.message = "The program that called Rectifier failed."};
  }
}

}  // namespace

Ranks::Ranks() : transport_(std::make_unique<Alone>()) {}

Ranks::Ranks(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {
  const Seat mine = own_seat();
  const std::vector<Seat> seats = each(mine);
  for (int rank = 0; rank < count(); ++rank) {
    if (rank == index() || seats[rank].machine != mine.machine) continue;
    ++local_count_;
    if (rank < index()) ++local_index_;
    if (CPU_EQUAL(&seats[rank].cores, &mine.cores)) ++core_sharers_;
  }
}

/// Each receiver gets each sender's bytes, by rank.
std::vector<std::string> Ranks::pass(std::string_view mine, Range senders, Range receivers) const {
  std::vector<std::string> all(count());
  std::vector<uint64_t> sizes(count());
  uint64_t own_size = mine.size();
  const auto exchange = [&](Message send, const auto& receive) {
    std::vector<Message> sends;
    std::vector<Message> receives;
    for (int peer = 0; peer < count(); ++peer) {
      if (peer == index()) continue;
      send.peer = peer;
      if (senders.contains(index()) && receivers.contains(peer)) sends.push_back(send);
      if (senders.contains(peer) && receivers.contains(index())) receives.push_back(receive(peer));
    }
    for (auto* messages : {&sends, &receives}) {
      std::erase_if(*messages, [](const Message& message) { return message.bytes == 0; });
    }
    transport_->exchange(sends, receives);
  };
  exchange({0, &own_size, sizeof(own_size)},
           [&](int peer) { return Message{peer, &sizes[peer], sizeof(uint64_t)}; });
  exchange({0, const_cast<char*>(mine.data()), mine.size()}, [&](int peer) {
    all[peer].resize(sizes[peer]);
    return Message{peer, all[peer].data(), sizes[peer]};
  });
  all[index()] = mine;
  return all;
}

std::vector<std::string> Ranks::all_gather(std::string_view mine) const {
  return pass(mine, {0, count()}, {0, count()});
}

std::vector<std::string> Ranks::gather(std::string_view mine) const {
  std::vector<std::string> all = pass(mine, {0, count()}, {0, 1});
  if (!first()) all.clear();
  return all;
}

std::string Ranks::broadcast(std::string_view mine) const {
  return std::move(pass(mine, {0, 1}, {0, count()}).front());
}

unsigned Ranks::any(unsigned flags) const {
  if (count() == 1) return flags;
  std::array<float, 32> votes{};
  for (size_t bit = 0; bit < votes.size(); ++bit) votes[bit] = static_cast<float>(flags >> bit & 1);
  transport_->start_sum(votes.data(), votes.size());
  transport_->finish_sums();
  for (size_t bit = 0; bit < votes.size(); ++bit) flags |= votes[bit] > 0 ? 1U << bit : 0;
  return flags;
}

void Ranks::require_same(std::string_view what, std::string_view lines) const {
  if (count() == 1) return;
  const size_t hash = std::hash<std::string_view>()(lines);
  if (std::ranges::count(each(hash), hash) == count()) return;
  const std::string firsts = broadcast(lines);
  std::string complaint;
  if (lines != firsts) {
    const size_t at = std::ranges::mismatch(lines, firsts).in1 - lines.begin();
    complaint = fmt::format(
        "The ranks' {0} differ: rank {1} has {2} where rank 0 has {3}; give every rank the same "
        "{0}.",
        what, index(), quote_line(lines, at), quote_line(firsts, at));
  }
  for (const std::string& heard : all_gather(complaint)) {
    if (!heard.empty()) throw InputError(heard);
  }
}

void Ranks::in_turn(FunctionRef<void()> work) const {
  if (local_index_ == 0) work();
  barrier();
  if (local_index_ != 0) work();
}

void Ranks::together(std::string_view name, FunctionRef<void()> job) const {
  try {
    require_same("commands", name);
    job();
    barrier();
  } catch (...) {
    transport_->abandon(current_failure());
    throw;
  }
}

}  // namespace rectifier::cluster
