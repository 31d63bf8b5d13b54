#include "cli/held_output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <thread>

#include "rectifier/error.h"

namespace rectifier::cli {
namespace {

/// For a second or so at most.
void wait_until_messages_are_read() {
  for (int tries = 0, unread = 0; tries < 1000; ++tries) {
    if (ioctl(STDERR_FILENO, FIONREAD, &unread) != 0 || unread == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

HeldOutput::HeldOutput() : file_(std::tmpfile()), real_output_(dup(STDOUT_FILENO)) {
  if (file_ == nullptr) throw Error("Cannot make a temporary file; let /tmp be written to.");
  dup2(fileno(file_), STDOUT_FILENO);
}

HeldOutput::~HeldOutput() {
  std::fflush(stdout);
  dup2(real_output_, STDOUT_FILENO);
  close(real_output_);
  wait_until_messages_are_read();
  std::fseek(file_, 0, SEEK_SET);
  std::array<char, 1 << 16> piece{};
  while (std::feof(file_) == 0 && std::ferror(file_) == 0) {
    std::fwrite(piece.data(), 1, std::fread(piece.data(), 1, piece.size(), file_), stdout);
  }
  std::fflush(stdout);
  std::fclose(file_);
}

}  // namespace rectifier::cli
