// Trains a small network on class folders, and classifies images with it.
// usage: classify DATA IMAGE...
#include <rectifier/rectifier.h>

#include <iostream>

namespace {

struct Log : rectifier::Observer {
  void warning(const std::string& message) override { std::cerr << message << '\n'; }
  void epoch_ended(const rectifier::Epoch& epoch, int epochs) override {
    std::cerr << "Epoch " << epoch.number << '/' << epochs << ": loss " << epoch.train_loss << '\n';
  }
};

}  // namespace

int main(int count, char** words) try {
  if (count < 3) throw rectifier::InputError("usage: classify DATA IMAGE...");
  Log log;
  const rectifier::TrainResult run =
      rectifier::train_model({.data = words[1], .model = "prelu-tiny", .epochs = 10}, log);

  rectifier::LoadedModel model({.model = run.best_model}, log);
  const rectifier::ImageBatch batch{.images = {words + 2, words + count}};
  for (const rectifier::Prediction& prediction : model.predict(batch, 1, log)) {
    std::cout << prediction.path << ": " << prediction.top[0].name << '\n';
  }
} catch (const rectifier::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
