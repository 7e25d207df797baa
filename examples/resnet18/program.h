#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace resnet18 {

// The whole program, given the words after its name. Returns its exit status.
int Main(const std::vector<std::string>& arguments, std::ostream& out, std::ostream& log);

}  // namespace resnet18
