#include "rectifier/ranks.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "api/ranks.h"
#include "api/session.h"
#include "backend/devices.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/names.h"
#include "data/bytes.h"
#include "model/network.h"
#include "plan/crew.h"
#include "plan/placement.h"

namespace rectifier {
namespace api {
namespace {

/// In the order of plan::Scheme.
std::vector<std::string> scheme_names() { return {"data", "hybrid", "he", "towers"}; }

plan::Scheme parse_scheme(const std::string& name) {
  return static_cast<plan::Scheme>(index_of_name(name, scheme_names(), "parallel scheme"));
}

std::vector<std::string> usable_gpus() {
  std::vector<std::string> gpus;
  for (const backend::DeviceInfo& info : backend::list_devices()) {
    if (info.problem.empty() && info.device != "cpu") gpus.push_back(info.device);
  }
  return gpus;
}

}  // namespace

std::string own_device(const std::string& asked, const cluster::Ranks& ranks) {
  if (const std::vector<std::string> listed = listed_devices(asked); listed.size() > 1) {
    if (std::ssize(listed) != ranks.local_count()) {
      refuse(
          "The device list {} needs {} ranks on this machine, not {}; start that many with "
          "mpirun, or name one device.",
          asked, listed.size(), ranks.local_count());
    }
    return listed[ranks.local_index()];
  }
  if (ranks.local_count() == 1 || (asked != "auto" && asked != "cuda")) return asked;
  // A launcher may show each rank its own GPU alone.
  const std::vector<std::string> gpus = usable_gpus();
  return gpus.empty() ? asked : gpus[ranks.local_index() % gpus.size()];
}

std::string kind_of_device(const std::string& device) { return device.substr(0, device.find(':')); }

int own_cores(const cluster::Ranks& ranks) {
  return std::max(1, available_cores() / ranks.core_sharers());
}

void warn_of_idle_cores(const cluster::Ranks& ranks, Observer& observer) {
  const int used = own_cores(ranks) * ranks.local_count();
  const auto cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  // Under Slurm the other cores are other people's.
  if (ranks.core_sharers() > 1 || 2 * used > cores || !environment("SLURM_JOB_ID").empty()) return;
  observer.warning(fmt::format(
      "The ranks are tied to {} of this machine's {} cores; give mpirun --bind-to none to use all.",
      used, cores));
}

void require_same_model(const model::Model& model, const cluster::Ranks& ranks) {
  if (ranks.count() == 1) return;
  const model::Preprocessing& rule = model.preprocessing;
  std::string lines = fmt::format(
      "{}{}\na frame of {} x {}, fit {} and filter {}\nscales {} and a mean with the hash "
      "{:016x}\n",
      model::to_toml(model.graph), fmt::join(model.classes, "\n"), rule.frame_height,
      rule.frame_width, static_cast<int>(rule.fit), static_cast<int>(rule.filter),
      rule.normalisation.scale,
      data::hash_bytes(data::bytes_of(std::span(rule.normalisation.mean))));
  for (int index = 0; index < std::ssize(model.graph.parameters); ++index) {
    lines += fmt::format("{} with the hash {:016x}\n", model.graph.parameters[index].name,
                         data::hash_bytes(data::bytes_of(model.weights(index).numbers)));
  }
  ranks.require_same("models", lines);
}

void require_same_network(model::Graph graph, const cluster::Ranks& ranks) {
  graph.name = "network";  // it may come from the file's
  ranks.require_same("networks", model::to_toml(graph));
}

void try_link(const Session& session) {
  if (session.ranks.count() > 1) const plan::Crew crew(*session.backend, session.ranks);
}

void check_scheme(const std::optional<std::string>& name, const cluster::Ranks& ranks) {
  if (name && parse_scheme(*name) == plan::Scheme::towers && ranks.count() > 2) {
    refuse("--parallel towers is for 2 ranks, not {}; start 2, or use --parallel hybrid.",
           ranks.count());
  }
}

plan::Options spread(plan::Options options, const model::Graph& graph, const Session& session,
                     const std::string& name) {
  const int ranks = session.ranks.count();
  if (ranks == 1 && name.empty()) return options;
  options.ranks = &session.ranks;
  if (const int group = plan::least_images(graph, options);
      group > 2 && name != "towers" && divide_up(options.batch, group) < ranks) {
    options.norm_group = std::max(2, divide_up(options.batch, ranks));
  }
  const auto bytes = [&](plan::Scheme scheme) {
    options.scheme = scheme;
    return plan::bytes_per_step(graph, options, ranks,
                                static_cast<int>(size_of(session.backend->activation_type())));
  };
  options.scheme = !name.empty()                                             ? parse_scheme(name)
                   : bytes(plan::Scheme::hybrid) < bytes(plan::Scheme::data) ? plan::Scheme::hybrid
                                                                             : plan::Scheme::data;
  return options;
}

std::string scheme_name(const plan::Options& options) {
  return options.ranks == nullptr ? "" : scheme_names()[static_cast<size_t>(options.scheme)];
}

}  // namespace api

Rank this_rank() { return {cluster::world().index(), cluster::world().count()}; }

void run_on_ranks(const std::string& name, const std::function<void()>& job) {
  cluster::world().together(name, job);
}

std::vector<std::string> listed_devices(const std::string& device) {
  std::vector<std::string> devices;
  for (const auto part : device | std::views::split(',')) {
    std::string name(part.begin(), part.end());
    std::erase(name, ' ');
    const bool number = !name.empty() && name.find_first_not_of("0123456789") == std::string::npos;
    if (number && !devices.empty()) name = api::kind_of_device(devices.back()) + ':' + name;
    if (name != "cpu" && std::ranges::count(devices, name) > 0) {
      refuse("The device list {} has {} twice; name each GPU once.", device, name);
    }
    devices.push_back(std::move(name));
  }
  return devices;
}

std::filesystem::path mpi_launcher() { return cluster::find_launcher(); }

}  // namespace rectifier
