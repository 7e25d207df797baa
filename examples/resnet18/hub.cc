#include "examples/resnet18/hub.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <utility>

namespace resnet18 {
namespace {

namespace fs = std::filesystem;

std::string Variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  return value != nullptr && *value != '\0' ? value : otherwise;
}

struct Bar {
  static constexpr int64_t kWidth = 40;

  static int Draw(Bar* bar, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/,
                  curl_off_t /*sent*/) {
    if (total <= 0) return 0;
    const int64_t filled = std::min(kWidth, done * kWidth / total);
    if (std::exchange(bar->filled, filled) == filled) return 0;
    bar->out << '\r' << bar->name << " [" << std::string(filled, '#')
             << std::string(kWidth - filled, ' ') << "] " << done / 1000 << " of " << total / 1000
             << " kB" << std::flush;
    return 0;
  }

  std::ostream& out;
  std::string name;
  int64_t filled = -1;
};

// Returns why it failed, or nothing.
std::string Download(const std::string& url, const fs::path& path, Bar& bar) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  std::FILE* file = handle ? std::fopen(path.c_str(), "wb") : nullptr;
  if (file == nullptr) return path.string() + " cannot be written";
  CURL* curl = handle.get();
  std::array<char, CURL_ERROR_SIZE> message{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, file);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, message.data());
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 60L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 300L);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Bar::Draw);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &bar);
  // The curl program reads these, but the library does not.
  const std::string authorities = Variable("CURL_CA_BUNDLE", Variable("SSL_CERT_FILE"));
  if (!authorities.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities.c_str());

  const CURLcode status = curl_easy_perform(curl);
  const bool closed = std::fclose(file) == 0;
  if (status != CURLE_OK) return message[0] != '\0' ? message.data() : curl_easy_strerror(status);
  return closed ? "" : path.string() + " cannot be written";
}

}  // namespace

fs::path FetchFromHub(const std::string& model, const std::string& file, std::ostream& progress) {
  const fs::path cache = Variable("XDG_CACHE_HOME", Variable("HOME", ".") + "/.cache");
  fs::path path = cache / "opzero/models" / model / file;
  if (fs::exists(path)) return path;

  std::string endpoint = Variable("HF_ENDPOINT", "https://huggingface.co");
  if (endpoint.ends_with('/')) endpoint.pop_back();
  const std::string url = endpoint + "/" + model + "/resolve/main/" + file;
  // Only a whole file gets its name.
  const fs::path partial = path.string() + ".part" + std::to_string(getpid());
  fs::create_directories(path.parent_path());
  Bar bar{progress, file};
  const std::string problem = Download(url, partial, bar);
  if (bar.filled >= 0) progress << '\n';
  if (!problem.empty()) {
    fs::remove(partial);
    throw std::runtime_error("cannot download " + url + ": " + problem);
  }
  fs::rename(partial, path);
  return path;
}

}  // namespace resnet18
