#pragma once

#include <vector>

#include "base/thread_pool.h"
#include "data/archives.h"
#include "data/storage.h"

// The two slow steps in opening archives, whose results are kept in the cache.
namespace rectifier::data {

/// The contents of `files`. A compressed stream cannot be read out of order, so it is decompressed
/// once into the cache; anything else is read where it lies.
std::vector<Container> unpack(const Storage& storage, const std::vector<File>& files,
                              const Heed& heed);

/// The members of each of `archives`, given its unpacked contents.
std::vector<std::vector<File>> list_archives(const Storage& storage,
                                             const std::vector<File>& archives,
                                             const std::vector<Container>& contents,
                                             ThreadPool& pool, const Heed& heed);

}  // namespace rectifier::data
