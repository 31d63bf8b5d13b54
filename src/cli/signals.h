#pragma once

namespace rectifier::cli {

/// From now on the first SIGINT, SIGTERM, SIGHUP or SIGPIPE is only noted, so that the job can
/// stop cleanly. Another of the first three, a second or more later, ends the program at once.
void catch_stop_signals();

/// The signal that was noted, or 0.
int stop_signal();

}  // namespace rectifier::cli
