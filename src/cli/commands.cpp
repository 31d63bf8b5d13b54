#include "cli/command.h"

namespace rectifier::cli {

Commands all_commands() {
  Commands commands;
  for (const auto make :
       {train_command, eval_command, predict_command, embed_command, index_command, search_command,
        check_command, preview_command, export_command, import_command, inspect_command,
        bench_command, reproduce_command, devices_command, completion_command}) {
    commands.push_back(make());
  }
  return commands;
}

}  // namespace rectifier::cli
