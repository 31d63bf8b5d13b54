#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cluster/ranks.h"
#include "model/model_file.h"
#include "plan/options.h"
#include "rectifier/observer.h"

// What a job does differently when it is one of several ranks.
namespace rectifier::api {

struct Session;

/// The result of `job(ranks)`, which all of this process's ranks run together under `name`.
template <class Job>
auto as_one_job(std::string_view name, const Job& job) {
  const cluster::Ranks& ranks = cluster::world();
  decltype(job(ranks)) result;
  ranks.together(name, [&] { result = job(ranks); });
  return result;
}

/// The device that this rank takes when --device is `asked`.
std::string own_device(const std::string& asked, const cluster::Ranks& ranks);

/// "cuda" for "cuda:1".
std::string kind_of_device(const std::string& device);

/// The rank's share of the cores that it may use.
int own_cores(const cluster::Ranks& ranks);

/// Says so if mpirun has tied the ranks to a few of this machine's cores.
void warn_of_idle_cores(const cluster::Ranks& ranks, Observer& observer);

/// Refuses unless all ranks have the same network, classes, preprocessing and weights.
void require_same_model(const model::Model& model, const cluster::Ranks& ranks);

void require_same_network(model::Graph graph, const cluster::Ranks& ranks);

/// Connects the ranks' devices once, so that a fault shows before the data are read.
void try_link(const Session& session);

/// Refuses a --parallel that is unknown, or not for that many ranks.
void check_scheme(const std::optional<std::string>& name, const cluster::Ranks& ranks);

/// The options for the session's ranks, with the scheme of that name or else the one that moves
/// fewer bytes. A lone process without a name keeps them as they are. Batch normalisation's groups
/// shrink if there would be fewer than ranks.
plan::Options spread(plan::Options options, const model::Graph& graph, const Session& session,
                     const std::string& name);

/// Empty for options that were not spread.
std::string scheme_name(const plan::Options& options);

}  // namespace rectifier::api
