#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

namespace resnet18 {

// The whole program, given the words after its name and the photo to take if they name none.
// Returns its exit status.
int Main(const std::vector<std::string>& arguments, const std::filesystem::path& sample,
         std::ostream& out, std::ostream& log);

}  // namespace resnet18
