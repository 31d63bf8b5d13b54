#include "api/job.h"
#include "api/networks.h"
#include "base/error.h"
#include "base/files.h"
#include "data/image.h"
#include "rectifier/data.h"
#include "train/settle.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

data::View choose_view(const PreviewOptions& options) {
  if (options.model && api::names_model(*options.model)) {
    if (options.recipe) {
      refuse("--recipe would do nothing, since {} has its own preprocessing; leave it out.",
             *options.model);
    }
    return api::view_of(model::load_model(api::model_file(*options.model)));
  }
  const train::RecipeRequest request{options.recipe.value_or(""),
                                     api::network_settings(options.model, {})};
  if (const std::optional<std::string> from = train::asked_for(request).from) {
    refuse("That recipe keeps the preprocessing of {}; give --model that model's file, or a run.",
           *from);
  }
  const train::Recipe recipe = train::settle(request, {data::read_image(options.image).size, 1, 2});
  return train::view_for(recipe, train::build_network(recipe));
}

}  // namespace

PreviewResult preview(const PreviewOptions& options) {
  if (!api::has_extension(options.out, ".png")) {
    refuse("preview writes PNG, and --out is {}; end its name with .png.", options.out.string());
  }
  api::require_replaceable(options.out, "--out", ".png");
  if (std::error_code ignored; fs::equivalent(options.image, options.out, ignored)) {
    refuse("--out would replace the image {} itself; give another name.", options.out.string());
  }
  const data::Image image = options.model || options.recipe
                                ? data::centre_view(options.image, choose_view(options))
                                : data::read_image(options.image);
  write_file(options.out, data::encode_png(image));
  return {image.size.height, image.size.width};
}

}  // namespace rectifier
