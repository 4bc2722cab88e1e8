// Prints text that holds names from files, which could otherwise drive the user's terminal.

#ifndef PLAIT_TOOLS_TERMINAL_H_
#define PLAIT_TOOLS_TERMINAL_H_

#include <string_view>

namespace plait {

// Each prints whole lines, with no control character but the newline: to stdout, and to stderr.
void PrintResult(std::string_view lines);
void PrintNote(std::string_view lines);

// While one lives that is `on`, nothing is printed.
class Hush {
 public:
  explicit Hush(bool on);
  Hush(const Hush&) = delete;
  Hush& operator=(const Hush&) = delete;
  ~Hush();

 private:
  bool on_;
};

}  // namespace plait

#endif  // PLAIT_TOOLS_TERMINAL_H_
