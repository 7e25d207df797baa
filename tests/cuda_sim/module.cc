#include "tests/cuda_sim/module.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"

namespace opzero::cuda_sim {
namespace {

constexpr size_t kSharedGapBytes = 256;

template <typename T>
std::vector<T> ReadArray(std::string_view object, size_t offset, size_t bytes) {
  Require(offset <= object.size() && bytes <= object.size() - offset, cudaErrorInvalidKernelImage,
          "the object file is cut short");
  std::vector<T> values(bytes / sizeof(T));
  std::memcpy(values.data(), object.data() + offset, values.size() * sizeof(T));
  return values;
}

template <typename T>
std::vector<T> ReadSection(std::string_view object, const Elf64_Shdr& section) {
  return ReadArray<T>(object, section.sh_offset, section.sh_size);
}

std::vector<Elf64_Shdr> ReadSections(std::string_view object) {
  const Elf64_Ehdr header = ReadArray<Elf64_Ehdr>(object, 0, sizeof(Elf64_Ehdr)).front();
  Require(header.e_type == ET_REL && header.e_machine == EM_X86_64, cudaErrorInvalidKernelImage,
          "the host compiler did not write an x86-64 object file");
  return ReadArray<Elf64_Shdr>(object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
}

bool IsLoaded(const Elf64_Shdr& section) {
  return (section.sh_flags & SHF_ALLOC) != 0 && section.sh_size != 0;
}

// Kernel text has no other variables without a value, and each has a section of its own.
bool IsSharedArray(const Elf64_Shdr& section) {
  return IsLoaded(section) && section.sh_type == SHT_NOBITS;
}

// Sets each chosen section's sh_addr to an offset from `end` on, and returns the new end.
size_t Place(std::vector<Elf64_Shdr>& sections, size_t end, bool shared) {
  const size_t gap = shared ? kSharedGapBytes : 0;
  for (Elf64_Shdr& section : sections) {
    if (!IsLoaded(section) || IsSharedArray(section) != shared) continue;
    section.sh_addr = RoundUp(end + gap, std::max<size_t>(section.sh_addralign, 1));
    end = section.sh_addr + section.sh_size;
  }
  return RoundUp(end + gap, kPageBytes);
}

void Relocate(std::string_view object, const std::vector<Elf64_Shdr>& sections,
              const std::vector<Elf64_Sym>& symbols) {
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || !IsLoaded(sections.at(section.sh_info))) continue;
    for (const Elf64_Rela& entry : ReadSection<Elf64_Rela>(object, section)) {
      // The large code model needs no other kind.
      Require(ELF64_R_TYPE(entry.r_info) == R_X86_64_64, cudaErrorInvalidKernelImage,
              "the object file has a relocation of type ", ELF64_R_TYPE(entry.r_info));
      const uint64_t value = symbols.at(ELF64_R_SYM(entry.r_info)).st_value + entry.r_addend;
      std::memcpy(PointerTo(sections[section.sh_info].sh_addr + entry.r_offset), &value,
                  sizeof value);
    }
  }
}

}  // namespace

Module::Module(std::string_view object, absl::FunctionRef<const void*(const char*)> resolve) {
  std::vector<Elf64_Shdr> sections = ReadSections(object);
  const size_t constant_bytes = Place(sections, 0, /*shared=*/false);
  pages_ = MapPages(Place(sections, constant_bytes, /*shared=*/true));
  absl::Cleanup unmap = [&] { munmap(PointerTo(pages_.begin), pages_.size); };
  constants_ = {pages_.begin, constant_bytes};
  Protect(pages_, PROT_READ | PROT_WRITE);
  for (Elf64_Shdr& section : sections) {
    section.sh_addr += pages_.begin;
    if (IsSharedArray(section)) {
      shared_arrays_.push_back({section.sh_addr, section.sh_size});
    } else if (IsLoaded(section)) {
      std::ranges::copy(ReadSection<std::byte>(object, section), PointerTo(section.sh_addr));
    }
  }

  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  Require(table != sections.end(), cudaErrorInvalidKernelImage, "the object file has no symbols");
  std::vector<Elf64_Sym> symbols = ReadSection<Elf64_Sym>(object, *table);
  const std::vector<char> names = ReadSection<char>(object, sections.at(table->sh_link));
  for (Elf64_Sym& symbol : symbols) {
    const char* name = &names.at(symbol.st_name);
    if (symbol.st_shndx == SHN_UNDEF && *name != '\0') {
      symbol.st_value = AddressOf(resolve(name));
      Require(symbol.st_value != 0, cudaErrorInvalidKernelImage, "the simulator lacks ", name);
    } else if (symbol.st_shndx < sections.size()) {
      symbol.st_value += sections[symbol.st_shndx].sh_addr;
    }
  }
  Relocate(object, sections, symbols);
  Protect(constants_, PROT_READ | PROT_EXEC);

  for (const Elf64_Sym& symbol : symbols) {
    std::string_view name = &names[symbol.st_name];
    if (absl::ConsumePrefix(&name, "sim_entry_")) {
      std::memcpy(&kernels_[name], PointerTo(symbol.st_value), sizeof(KernelEntry));
    }
  }
  std::move(unmap).Cancel();
}

Module::~Module() { munmap(PointerTo(pages_.begin), pages_.size); }

}  // namespace opzero::cuda_sim
