#include "search/indexing.h"

#include <algorithm>
#include <numeric>

namespace rectifier::search {
namespace {

constexpr size_t most_probes = 256;

/// One row for each content, in the order of the hashes. That is a shuffle in which an image keeps
/// its place, so the probes, which come first, are still unseen by the encoder after an update.
std::vector<uint32_t> shuffled_rows(std::span<const Entry> entries) {
  std::vector<uint32_t> rows(entries.size());
  std::iota(rows.begin(), rows.end(), 0);
  const auto content = [&](uint32_t row) { return entries[row].content; };
  std::ranges::stable_sort(rows, {}, content);
  rows.erase(std::ranges::unique(rows, {}, content).begin(), rows.end());
  return rows;
}

/// With `keep`, the codes of the index before are copied, and only the new images are encoded.
std::vector<uint32_t> codes_of(const Images& images, const Encoder& encoder, bool keep,
                               ThreadPool& pool) {
  const int words = words_for(encoder.shape.bits);
  std::vector<uint32_t> groups(Codes::size(images.features.count(), words));
  const Codes before = keep ? images.before->collection().codes : Codes{};
  std::vector<uint32_t> fresh;
  for (uint32_t row = 0; row < images.features.count(); ++row) {
    if (!keep || images.rows_before[row] < 0) {
      fresh.push_back(row);
      continue;
    }
    for (int word = 0; word < words; ++word) {
      groups[Codes::place(row, word, words)] =
          before.groups[Codes::place(images.rows_before[row], word, words)];
    }
  }
  const std::vector<const float*> picked = images.features.pick(fresh);
  const std::vector<uint32_t> codes = encode(encoder, {picked, images.features.width()}, pool);
  for (size_t i = 0; i < codes.size(); ++i) {
    groups[Codes::place(fresh[i / words], static_cast<int>(i % words), words)] = codes[i];
  }
  return groups;
}

}  // namespace

Indexed make_index(const std::filesystem::path& path, const Images& images, int bits,
                   ThreadPool& pool, TrainingProgress progress) {
  const int64_t count = images.features.count();
  const std::vector<const float*> shuffled = images.features.pick(shuffled_rows(images.entries));
  const Features distinct(shuffled, images.features.width());
  const int64_t probes = std::min(most_probes, divide_up(shuffled.size() - 1, size_t{4}));

  const IndexFile* before = images.before;
  const int64_t unfitted =
      before == nullptr ? count : before->unfitted() + std::ranges::count(images.rows_before, -1);
  const bool keep = 3 * unfitted <= count && before->bits() == bits;
  const Encoder encoder =
      keep ? before->collection().encoder
           : train_encoder(distinct.part(probes, distinct.count() - probes), bits, pool, progress);

  const std::vector<uint32_t> groups = codes_of(images, encoder, keep, pool);
  const Collection collection{images.features, {groups, count, words_for(bits)}, encoder};
  const Shortlist shortlist = choose_shortlist(collection, distinct.part(0, probes), pool);
  write_index(path, {images.folder, images.model, images.entries, collection, shortlist,
                     keep ? unfitted : 0});
  return {!keep, shortlist};
}

}  // namespace rectifier::search
