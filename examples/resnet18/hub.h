#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>

namespace resnet18 {

// A model's file in the cache, under $XDG_CACHE_HOME/opzero/models. The first call downloads it
// from $HF_ENDPOINT, or else from the Hugging Face hub, and draws a bar on `progress`.
std::filesystem::path FetchFromHub(const std::string& model, const std::string& file,
                                   std::ostream& progress);

}  // namespace resnet18
