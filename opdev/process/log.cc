#include "opdev/process/log.h"

#include <pthread.h>

#include <cstdlib>
#include <memory>
#include <string_view>

#include "spdlog/sinks/stdout_sinks.h"

namespace opzero {
namespace {

// First of all handlers, so that a fork takes this lock last: a thread may log under any other.
[[gnu::constructor(101)]] void HoldAcrossForks() {
  using Console = spdlog::details::console_mutex;
  const auto release = [] { Console::mutex().unlock(); };
  pthread_atfork([] { Console::mutex().lock(); }, release, release);
}

}  // namespace

spdlog::logger& Log() {
  static spdlog::logger* const kLogger = [] {
    auto* logger = new spdlog::logger("opzero", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    logger->set_level(spdlog::level::warn);
    const char* name = std::getenv("OPZERO_LOG");
    if (name == nullptr || *name == '\0') return logger;
    // spdlog reads any name that it does not know as "off".
    const spdlog::level::level_enum level = spdlog::level::from_str(name);
    if (level == spdlog::level::off && std::string_view(name) != "off") {
      logger->warn("OPZERO_LOG is \"{}\", not trace, debug, info, warn, error or off", name);
    } else {
      logger->set_level(level);
    }
    return logger;
  }();
  return *kLogger;
}

}  // namespace opzero
