#include "tools/terminal.h"

#include <iostream>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "device/printable.h"

namespace plait {
namespace {

void Print(std::ostream& stream, std::string_view lines) {
  for (std::string_view line : absl::StrSplit(absl::StripSuffix(lines, "\n"), '\n')) {
    stream << Printable(line) << '\n';
  }
}

}  // namespace

void PrintResult(std::string_view lines) { Print(std::cout, lines); }
void PrintNote(std::string_view lines) { Print(std::cerr, lines); }

Hush::Hush(bool on) : on_(on) {
  if (!on_) return;
  std::cout.setstate(std::ios::badbit);
  std::cerr.setstate(std::ios::badbit);
}

Hush::~Hush() {
  if (!on_) return;
  std::cout.clear();
  std::cerr.clear();
}

}  // namespace plait
