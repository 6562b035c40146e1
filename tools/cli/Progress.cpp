#include "tools/cli/Progress.h"

#include "tools/cli/Output.h"
#include "tools/cli/Stopwatch.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>

namespace tw::cli {
namespace {

/// Long enough that quick work does not flicker, and that timings are not disturbed.
constexpr std::chrono::milliseconds tick{500};

/// Cut at the terminal's edge. The cursor goes back, so that a warning overwrites the line.
void show(const std::string &line) {
  fmt::memory_buffer text;
  fmt::format_to(std::back_inserter(text), "\x1b[?7l{}\x1b[K\x1b[?7h\r", line);
  std::ignore = std::fwrite(text.data(), 1, text.size(), stderr);
}

void showUntil(const std::stop_token &stop, const std::string &activity) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  Stopwatch elapsed;
  bool isShown = false;
  while (!sleeper.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) {
    show(fmt::format("{:.1f} s  {}", elapsed.seconds(), activity));
    isShown = true;
  }
  if (isShown)
    show("");
}

} // namespace

Progress::Progress(const std::string &activity) {
  if (::isatty(STDERR_FILENO) == 1 && StringRef(std::getenv("TERM")) != "dumb")
    ticker = std::jthread(showUntil, printable(activity));
}

} // namespace tw::cli
