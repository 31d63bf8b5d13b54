#pragma once

#include "cli/command.h"
#include "rectifier/data.h"
#include "rectifier/devices.h"
#include "rectifier/network.h"
#include "rectifier/protocol.h"

// The arguments that several commands share.
namespace rectifier::cli {

Arguments threads_argument(std::optional<int>& threads);
Arguments compute_arguments(Compute& compute);
/// The same for a command that spreads over ranks.
Arguments rank_arguments(Command& command, Compute& compute);
Arguments parallel_argument(std::optional<std::string>& parallel);
Arguments network_arguments(NetworkChanges& changes);
Arguments step_arguments(std::optional<std::string>& mode, std::optional<int>& batch);
Arguments split_arguments(SplitChoice& split);
/// MODEL, PATH... and --strict.
Arguments image_arguments(Path& model, std::vector<Path>& paths, bool& strict);
/// parse_scales() makes the protocol's scales of `scales`.
Arguments protocol_arguments(TestProtocol& protocol, std::optional<std::string>& scales);
/// --json and --quiet.
Arguments output_arguments(Command& command);

/// Reads "256,384,480".
std::vector<int> parse_scales(const std::optional<std::string>& text);

/// The presets, for a line of help.
std::string network_choices();

/// Refuses the first of `arguments` that was given: it would do nothing, because of `reason`.
void refuse_given(const Arguments& arguments, const std::string& reason);

}  // namespace rectifier::cli
