#include "backends/host/collectives/team.h"

#include <dlfcn.h>
#include <sched.h>
#include <ucs/debug/log_def.h>

#include <array>
#include <cstdio>
#include <future>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "opdev/error.h"
#include "opdev/process/log.h"

namespace opzero::host {
namespace {

void* FindInUcc(const char* name) {
  void* library = dlopen("libopzero-ucc.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function != nullptr) return function;
  op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED,
               "collectives need the UCC that is installed in lib64/opzero: ", dlerror());
}

// Some of UCC's algorithms go on after a transfer has failed, and end in success. They do log it.
thread_local bool has_logged_error = false;
// A peer that has already gone is then no news.
thread_local bool is_closing = false;

// UCC's log is a copy of UCX's, with no installed header.
template <bool kOfUcc>
ucs_log_func_rc_t TakeMessage(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                              ucs_log_level_t level, const ucs_log_component_config_t* /*source*/,
                              const char* format, va_list arguments) {
  std::array<char, 512> text = {};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  has_logged_error |= level <= UCS_LOG_LEVEL_ERROR && kOfUcc;
  Log().log(
      level <= UCS_LOG_LEVEL_ERROR && !is_closing ? spdlog::level::warn : spdlog::level::debug,
      "{}: {}", kOfUcc ? "UCC" : "UCX", text.data());
  return UCS_LOG_FUNC_RC_STOP;
}

struct Ucc {
  static const Ucc& Loaded() {
    static const Ucc kUcc;
    return kUcc;
  }

  Ucc() {
    using Push = decltype(&ucs_log_push_handler);
    reinterpret_cast<Push>(FindInUcc("ucs_log_push_handler"))(TakeMessage<false>);
    ucc_lib_config_h config = nullptr;
    Check(lib_config_read("OPZERO", nullptr, &config), "ucc_lib_config_read");
    const absl::Cleanup release = [&] { lib_config_release(config); };
    const ucc_lib_params_t parameters = {.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE,
                                         .thread_mode = UCC_THREAD_MULTIPLE};
    Check(init_version(UCC_API_MAJOR, UCC_API_MINOR, &parameters, config, &library), "ucc_init");
    reinterpret_cast<Push>(FindInUcc("ucc_log_push_handler"))(TakeMessage<true>);
  }

  void Check(ucc_status_t status, const char* call) const {
    if (status < 0) op::FailWith(ACL_ERROR_FAILURE, call, ": ", status_string(status));
  }

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared.
#define OPZ_UCC(name) \
  decltype(&ucc_##name) name = reinterpret_cast<decltype(&ucc_##name)>(FindInUcc("ucc_" #name))
  // NOLINTEND(bugprone-macro-parentheses)
  OPZ_UCC(status_string);
  OPZ_UCC(lib_config_read);
  OPZ_UCC(lib_config_release);
  OPZ_UCC(init_version);
  OPZ_UCC(context_config_read);
  OPZ_UCC(context_config_modify);
  OPZ_UCC(context_config_release);
  OPZ_UCC(context_create);
  OPZ_UCC(context_progress);
  OPZ_UCC(context_destroy);
  OPZ_UCC(team_create_post);
  OPZ_UCC(team_create_test);
  OPZ_UCC(team_destroy);
  OPZ_UCC(collective_init);
  OPZ_UCC(collective_post);
  OPZ_UCC(collective_finalize);
#undef OPZ_UCC

  ucc_lib_h library = nullptr;
};

}  // namespace

Team::Team(collectives::Ranks& ranks) : ranks_(ranks) { Connect(); }

ucc_oob_coll_t Team::OutOfBand() {
  const auto gather = [](void* own, void* all, size_t size, void* self, void** request) {
    Gatherer& gatherer = *static_cast<Gatherer*>(*request = self);
    // UCC ends with a barrier, which sends that have all arrived make needless.
    if (gatherer.ranks == nullptr) return UCC_OK;
    try {
      auto* next = static_cast<char*>(all);
      for (const std::string& each : gatherer.ranks->Gather({static_cast<char*>(own), size})) {
        op::Require(each.size() == size, "the ranks' engines differ");
        next = std::ranges::copy(each, next).out;
      }
      return UCC_OK;
    } catch (...) {
      gatherer.failure = std::current_exception();
      return UCC_ERR_NO_MESSAGE;
    }
  };
  const auto succeed = [](void* /*request*/) { return UCC_OK; };
  return {gather,
          succeed,
          succeed,
          gatherer_.get(),
          static_cast<uint32_t>(ranks_.count()),
          static_cast<uint32_t>(ranks_.own())};
}

void Team::CheckUcc(ucc_status_t status, const char* call) {
  if (gatherer_->failure) std::rethrow_exception(gatherer_->failure);
  Ucc::Loaded().Check(status, call);
}

void Team::Connect() {
  const Ucc& ucc = Ucc::Loaded();
  ucc_context_config_h config = nullptr;
  CheckUcc(ucc.context_config_read(ucc.library, nullptr, &config), "ucc_context_config_read");
  const absl::Cleanup release = [&] { ucc.context_config_release(config); };
  // On one machine shared memory is enough, so nothing listens.
  const std::string devices = ranks_.local_count() == ranks_.count() ? "none" : ranks_.interface();
  CheckUcc(ucc.context_config_modify(config, nullptr, "NET_DEVICES", devices.c_str()),
           "setting UCC's interface");
  const std::string tuning =
      absl::StrCat("allreduce:0-", kMostBytesAddedByAll,
                   ":@knomial#allreduce:", kMostBytesAddedByAll, "-inf:@sra_knomial");
  CheckUcc(ucc.context_config_modify(config, "tl/ucp", "TUNE", tuning.c_str()), "tuning UCC");
  // Or a rank could need to answer one that has finished and gone.
  CheckUcc(ucc.context_config_modify(config, "tl/ucp", "PRECONNECT",
                                     absl::StrCat(ranks_.count()).c_str()),
           "setting UCC's connections");

  const ucc_context_params_t of_context = {.mask = UCC_CONTEXT_PARAM_FIELD_OOB, .oob = OutOfBand()};
  CheckUcc(ucc.context_create(ucc.library, &of_context, config, &context_), "ucc_context_create");
  const ucc_team_params_t of_team = {.mask = UCC_TEAM_PARAM_FIELD_EP |
                                             UCC_TEAM_PARAM_FIELD_EP_RANGE |
                                             UCC_TEAM_PARAM_FIELD_OOB | UCC_TEAM_PARAM_FIELD_ID,
                                     .ep = static_cast<uint64_t>(ranks_.own()),
                                     .ep_range = UCC_COLLECTIVE_EP_RANGE_CONTIG,
                                     .oob = OutOfBand(),
                                     .ep_map = {UCC_EP_MAP_FULL},
                                     .id = 1};
  CheckUcc(ucc.team_create_post(&context_, 1, &of_team, &team_), "ucc_team_create_post");
  const collectives::Clock::time_point start = collectives::Clock::now();
  for (ucc_status_t status = UCC_INPROGRESS; status == UCC_INPROGRESS; sched_yield()) {
    Progress();
    status = ucc.team_create_test(team_);
    CheckUcc(status, "ucc_team_create_test");
    ranks_.CheckOn({collectives::Kind::kAllGather}, start);
  }
}

Team::~Team() {
  // UCC cannot take a request back. Nothing runs it any more, but its memory stays.
  if (under_way_ > 0) return;
  gatherer_->ranks = nullptr;
  // Over TCP this lasts until each peer answers, which one that has stopped never does.
  std::packaged_task<void()> close([team = team_, context = context_, keep = gatherer_] {
    is_closing = true;
    const Ucc& ucc = Ucc::Loaded();
    while (ucc.team_destroy(team) == UCC_INPROGRESS) ucc.context_progress(context);
    ucc.context_destroy(context);
  });
  try {
    const std::future<void> closed = close.get_future();
    std::thread(std::move(close)).detach();
    closed.wait_for(std::chrono::seconds(5));
  } catch (const std::exception& error) {
    Log().warn("a communicator's engine stays open: {}", error.what());
  }
}

ucc_coll_req_h Team::Post(ucc_coll_args_t arguments) {
  const Ucc& ucc = Ucc::Loaded();
  ucc_coll_req_h request = nullptr;
  has_logged_error = false;
  ucc.Check(ucc.collective_init(&arguments, &request, team_), "ucc_collective_init");
  ++under_way_;
  ucc.Check(ucc.collective_post(request), "ucc_collective_post");
  is_spoiled_ |= has_logged_error;
  return request;
}

void Team::Progress() {
  has_logged_error = false;
  Ucc::Loaded().context_progress(context_);
  is_spoiled_ |= has_logged_error;
}

bool Team::IsDone(ucc_coll_req_h request) {
  const Ucc& ucc = Ucc::Loaded();
  const ucc_status_t status = ucc_collective_test(request);
  if (status < 0 || is_spoiled_) {
    op::FailWith(ACL_ERROR_FAILURE,
                 "a transfer failed. OPZERO_CHECK_COLLECTIVES=1 finds ranks that disagree");
  }
  if (status != UCC_OK) return false;
  ucc.collective_finalize(request);
  --under_way_;
  return true;
}

}  // namespace opzero::host
