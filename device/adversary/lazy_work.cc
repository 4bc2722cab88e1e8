#include "device/adversary/lazy_work.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <utility>

namespace plait {

LazyWork::Ref LazyWork::Create(std::function<void()> body, std::vector<Ref> before) {
  static std::atomic<int64_t> serials = 0;
  std::erase(before, nullptr);
  Ref work = std::make_shared<LazyWork>();
  work->body_ = std::move(body);
  work->before_ = std::move(before);
  work->serial_ = ++serials;
  return work;
}

std::vector<LazyWork::Ref> LazyWork::Pending(const Ref& last) {
  std::vector<Ref> found;
  std::set<Ref> seen;
  const auto note = [&](const Ref& work) {
    if (work != nullptr && !work->done_ && seen.insert(work).second) found.push_back(work);
  };
  note(last);
  for (size_t i = 0; i < found.size(); ++i) std::ranges::for_each(found[i]->before_, note);
  std::ranges::sort(found, {}, &LazyWork::serial_);
  return found;
}

LazyWork::Ref LazyWork::Instantiate(const Ref& last, const Ref& before) {
  std::map<Ref, Ref> copies;
  for (const Ref& original : Pending(last)) {
    std::vector<Ref> earlier = {before};
    for (const Ref& other : original->before_) earlier.push_back(copies[other]);
    copies[original] = Create(original->body_, std::move(earlier));
  }
  return copies[last];
}

void LazyWork::Force(const Ref& work) {
  const auto ready = [](const Ref& next) {
    return std::ranges::all_of(next->before_, &LazyWork::done_);
  };
  for (std::vector<Ref> pending = Pending(work); !pending.empty();) {
    const auto latest = std::find_if(pending.rbegin(), pending.rend(), ready);
    const Ref next = std::move(*latest);
    pending.erase(std::next(latest).base());
    if (next->body_) next->body_();
    next->done_ = true;
    next->body_ = nullptr;
    next->before_.clear();
  }
}

bool LazyWork::Follows(const Ref& work, const Ref& earlier) {
  return std::ranges::count(Pending(work), earlier) > 0;
}

}  // namespace plait
