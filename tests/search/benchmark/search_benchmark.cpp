// Our side of `python -m bench.search scan`.
//
//     search_benchmark CODES QUERIES BITS THREADS
//
// The files hold codes one after another. For each line "QUERIES TOGETHER NEAREST" of its input, it
// finds the NEAREST codes to the first QUERIES, TOGETHER at a time, and prints the seconds that
// this took and the sum of the distances.

#include <fmt/format.h>

#include <chrono>
#include <cstdio>
#include <iostream>
#include <string>

#include "base/files.h"
#include "search/codes.h"

using namespace rectifier;

namespace {

std::span<const uint32_t> words_in(const MappedFile& file) {
  return {reinterpret_cast<const uint32_t*>(file.bytes().data()), file.bytes().size() / 4};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const MappedFile stored(argv[1]);
  const MappedFile queries(argv[2]);
  const int words = search::words_for(std::stoi(argv[3]));
  ThreadPool pool(std::stoi(argv[4]));

  // As in a search, the codes are scanned in a mapped file.
  const std::string path = std::string(argv[1]) + ".grouped";
  AtomicFile writer(path);
  const std::vector<uint32_t> groups = search::group_codes(words_in(stored), words);
  writer.write(std::as_bytes(std::span(groups)));
  writer.commit();
  const MappedFile grouped(path);
  const search::Codes codes{words_in(grouped), std::ssize(words_in(stored)) / words, words};

  for (int count = 0, together = 0, nearest = 0; std::cin >> count >> together >> nearest;) {
    const auto start = std::chrono::steady_clock::now();
    uint64_t sum = 0;
    for (int first = 0; first < count; first += together) {
      const auto some = words_in(queries).subspan(first * words, together * words);
      for (const search::Keys& keys : search::nearest_codes(codes, some, nearest, pool)) {
        for (const uint64_t key : keys) sum += key >> 32;
      }
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    fmt::print("{} {}\n", seconds.count(), sum);
    std::fflush(stdout);
  }
}
