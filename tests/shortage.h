// Makes memory run out at each allocation of a call in turn. Linking this replaces `operator new`
// in the whole process.

#ifndef PLAIT_TESTS_SHORTAGE_H_
#define PLAIT_TESTS_SHORTAGE_H_

#include <cstddef>
#include <cstdint>
#include <functional>

namespace plait {

// Memory runs out once, or else for good, after so many more allocations on any threads.
class Shortage {
 public:
  Shortage(int64_t allowed, bool lasting) : allowed_(allowed), lasting_(lasting) {}

  // What `call` returns. The shortage lasts no longer than it does.
  template <typename Call>
  auto During(Call call) {
    struct Scope {
      ~Scope() { shortage.End(); }
      Shortage& shortage;
    };
    Begin();
    const Scope scope{*this};
    return call();
  }

  // Whether some allocation was refused.
  bool struck() const { return struck_; }

 private:
  void Begin() const;
  void End();

  int64_t allowed_;
  bool lasting_;
  bool struck_ = false;
};

// For an allocator that shares in the shortage, as `operator new` does. Null if it refuses.
void* AllocateUnlessShort(size_t bytes, size_t alignment);
void FreeAllocated(void* memory);

// Calls `trial` with each shortage of both kinds, until one does not strike or the test has failed.
// Returns how many allocations there were to refuse. With a `stride` it takes only every so many,
// unless PLAIT_EVERY_ALLOCATION is set.
int64_t ForEachShortage(const std::function<void(Shortage&)>& trial, int stride = 1);

// How many blocks are allocated and not yet freed.
int64_t LiveBlocks();

}  // namespace plait

#endif  // PLAIT_TESTS_SHORTAGE_H_
