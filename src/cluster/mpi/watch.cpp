#include "cluster/mpi/watch.h"

#include <fmt/format.h>

namespace rectifier::cluster {
namespace {

constexpr int ticks_between_beats = 10;
constexpr int longest_silence = 150;
/// MPI sends so few bytes at once, without a further call.
constexpr size_t longest_news = 2000;

Failure loss_of(int rank) {
  return {.message = fmt::format(
              "Rank {} has stopped answering, so every rank stops; see why on its machine, and "
              "start again, with --resume for a run.",
              rank)};
}

}  // namespace

Watch::Watch(MPI_Comm channel, int index, int count)
    : channel_(channel),
      index_(index),
      peers_(index == 0 ? Range{1, count} : Range{0, 1}),
      silent_ticks_(count) {}

void Watch::keep(bool waiting) {
  const auto now = std::chrono::steady_clock::now();
  if (failure_ || now < next_tick_) return;
  next_tick_ = now + tick;
  listen(waiting);
  if (failure_) return;
  if (ticks_++ % ticks_between_beats == 0) send(leaving_ ? Tag::last_beats : Tag::beat, {});
  for (int peer = peers_.begin; peer < peers_.end && !failure_; ++peer) {
    if (++silent_ticks_[peer] < longest_silence) continue;
    first_is_lost_ = peer == 0;
    spread(loss_of(peer));
  }
}

void Watch::listen(bool waiting) {
  while (!failure_) {
    int arrived = 0;
    MPI_Status status;
    // The first call may only make MPI fetch what the second finds.
    for (int call = 0; call < 2 && arrived == 0; ++call) {
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, channel_, &arrived, &status);
    }
    if (arrived == 0) return;
    int size = 0;
    MPI_Get_count(&status, MPI_CHAR, &size);
    std::string text(size, 0);
    MPI_Recv(text.data(), size, MPI_CHAR, status.MPI_SOURCE, status.MPI_TAG, channel_,
             MPI_STATUS_IGNORE);
    const auto tag = static_cast<Tag>(status.MPI_TAG);
    if (tag != Tag::last_beats || !waiting) silent_ticks_[status.MPI_SOURCE] = 0;
    if (tag == Tag::failure) spread({static_cast<Failure::Kind>(text[0]), text.substr(1)});
  }
}

void Watch::report(const Failure& failure) {
  const bool named = index_ != 0 && failure.kind != Failure::Kind::stopped;
  spread(named ? Failure{failure.kind, fmt::format("On rank {}: {}", index_, failure.message)}
               : failure);
}

/// Only the first failure counts.
void Watch::spread(const Failure& failure) {
  if (failure_) return;
  failure_ = failure;
  news_ = static_cast<char>(failure.kind) + failure.message.substr(0, longest_news);
  send(Tag::failure, news_);
}

/// It never waits, since a peer may be dead.
void Watch::send(Tag tag, const std::string& text) {
  for (int peer = peers_.begin; peer < peers_.end; ++peer) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(text.data(), static_cast<int>(text.size()), MPI_CHAR, peer, static_cast<int>(tag),
                  channel_, &request) == MPI_SUCCESS) {
      MPI_Request_free(&request);
    }
  }
}

}  // namespace rectifier::cluster
