#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

// In processes that mpirun or srun started together, training, evaluating, predicting, embedding
// and benchmarks are one job: each process makes the same call, and the first writes the files.
namespace rectifier {

struct Rank {
  int index = 0;
  int count = 1;
};

/// The first call waits for the other ranks. A process that was started by itself, or has started
/// MPI for itself, is rank 0 of 1.
Rank this_rank();

/// Runs `job` on every rank, so that an exception on one comes out on all. Each job of this library
/// does so by itself; this extends it to the caller's own code around one.
void run_on_ranks(const std::string& name, const std::function<void()>& job);

/// The devices of a list such as "cuda:0,1" or "cpu,cpu", each with its full name.
std::vector<std::string> listed_devices(const std::string& device);

/// The mpirun that belongs to the MPI which Rectifier uses.
std::filesystem::path mpi_launcher();

}  // namespace rectifier
