// Stands between an installed copy and the system's libstdc++. The pinned compiler and libraries
// ask for two functions that GCC 12's lacks, and a second, newer libstdc++ would corrupt the locale
// tables of the first. So this library has those two, and leaves every other symbol to the
// system's.
#include <cxxabi.h>

#include <exception>
#include <ios>
#include <string>

// Newer headers count on the library to construct std::cout and its kin.
static const std::ios_base::Init kStandardStreams;

template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);

// The compiler calls this when an exception leaves a noexcept function.
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
