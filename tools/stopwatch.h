// The time since it was made.

#ifndef PLAIT_TOOLS_STOPWATCH_H_
#define PLAIT_TOOLS_STOPWATCH_H_

#include <chrono>

namespace plait {

class Stopwatch {
 public:
  double ms() const {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace plait

#endif  // PLAIT_TOOLS_STOPWATCH_H_
