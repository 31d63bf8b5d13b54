#include "train/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rectifier::train {
namespace {

/// The loss, top-1 error, top-5 error and balanced accuracy; blank where there is none.
std::string validation_fields(const std::optional<Scores>& scores) {
  if (!scores) return ",,,";
  return fmt::format("{:.6g},{:.6g},{},{:.6g}", scores->loss, scores->top1_error,
                     scores->top5_error ? fmt::format("{:.6g}", *scores->top5_error) : "",
                     scores->balanced_accuracy);
}

}  // namespace

double watched_error(const Epoch& epoch, bool balanced) {
  if (!epoch.validation) return epoch.train_top1_error;
  return balanced ? 1 - epoch.validation->balanced_accuracy : epoch.validation->top1_error;
}

int best_epoch(std::span<const Epoch> history, bool balanced) {
  if (history.empty()) return 0;
  if (!history.back().validation) return history.back().number;
  const auto rank = [&](const Epoch& epoch) {
    return std::pair(watched_error(epoch, balanced), epoch.validation.value().loss);
  };
  return std::ranges::min_element(history, {}, rank)->number;
}

std::string metrics_csv(std::span<const Epoch> history) {
  std::string text =
      "epoch,lr,train_loss,train_top1_error,val_loss,val_top1_error,val_top5_error,"
      "val_balanced_accuracy,images_per_second,data_wait,seconds\n";
  for (const Epoch& epoch : history) {
    text +=
        fmt::format("{},{:.6g},{:.6g},{:.6g},{},{:.6g},{:.4f},{:.3f}\n", epoch.number, epoch.lr,
                    epoch.train_loss, epoch.train_top1_error, validation_fields(epoch.validation),
                    epoch.images_per_second, epoch.data_wait, epoch.seconds);
  }
  return text;
}

}  // namespace rectifier::train
