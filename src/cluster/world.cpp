// Finds out whether a launcher started this process as a rank, and only then loads MPI.
#include <dlfcn.h>

#include <cstdlib>

#include "base/environment.h"
#include "base/error.h"
#include "base/modules.h"
#include "cluster/ranks.h"

namespace rectifier::cluster {
namespace {

constexpr const char* module_file = "librectifier_mpi.so";
constexpr const char* way_out = "or set RECTIFIER_ALONE=1 to have each process work alone";

int number_in(const char* variable) {
  return static_cast<int>(std::strtol(environment(variable).c_str(), nullptr, 10));
}

/// By Open MPI's mpirun, another MPI's, or srun. A batch script is not a step of Slurm's.
int processes_started() {
  if (number_in("RECTIFIER_ALONE") != 0) return 1;
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const int count = number_in(variable); count > 0) return count;
  }
  return 1;
}

const MpiModule& load_module() {
  const std::filesystem::path path = find_module(module_file);
  if (path.empty()) {
    refuse("Several ranks need {}, which this build lacks; build it with Open MPI.", module_file);
  }
  // MPI's own plug-ins look for its symbols.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* module = library == nullptr ? nullptr : dlsym(library, "rectifier_mpi_module");
  if (module == nullptr) {
    refuse(
        "Several ranks need Open MPI, which did not load ({}); install it, or add its folder to "
        "LD_LIBRARY_PATH.",
        dlerror());
  }
  return *static_cast<const MpiModule*>(module);
}

Ranks join() {
  const int started = processes_started();
  if (started == 1) return {};
  std::unique_ptr<Transport> transport = load_module().join();
  if (!transport) return {};
  if (transport->count() != started) {
    refuse(
        "{} processes were started, but Open MPI sees {}; start them with its own mpirun or "
        "with `srun --mpi=pmix`, {}.",
        started, transport->count(), way_out);
  }
  return Ranks(std::move(transport));
}

}  // namespace

const Ranks& world() {
  static const Ranks ranks = join();
  return ranks;
}

std::filesystem::path find_launcher() {
  const std::filesystem::path beside = load_module().library().parent_path() / "../bin/mpirun";
  return std::filesystem::exists(beside) ? beside : "mpirun";
}

}  // namespace rectifier::cluster
