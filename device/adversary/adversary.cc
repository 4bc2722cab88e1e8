#include "device/adversary/adversary.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "device/adversary/lazy_work.h"
#include "device/error.h"

namespace plait {
namespace {

// Floats of all ones are NaN.
constexpr int kPoison = 0xFF;
// Set in the handles of device memory, so that using one as an address faults.
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 62;

// A capture in progress, or a finished one.
struct LazyCapture final : Capture {
  LazyWork::Ref last;
  std::vector<LazyWork::Ref> work;
  bool open = true;
};

}  // namespace

class Adversary::Context final : public DeviceContext {
 public:
  Context(std::shared_ptr<Adversary> world, Place place, bool can_capture);

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override;
  bool IsPeer(const DeviceContext& other) const override {
    return other.place().kind == place().kind;
  }
  absl::Status Health() const override {
    const std::scoped_lock lock(world_->mutex_);
    return world_->lost_[place()];
  }
  bool CanCapture() const override { return can_capture_; }
  absl::StatusOr<std::unique_ptr<Event>> MarkNativeStream(void* stream) override {
    ASSIGN_OR_RETURN(std::unique_ptr<Event> event, CreateEvent());
    RETURN_IF_ERROR(static_cast<Stream*>(stream)->Record(*event));
    return event;
  }

  Adversary& world() const { return *world_; }

 private:
  std::shared_ptr<Adversary> world_;
  bool can_capture_;
};

class Adversary::Memory final : public Allocator {
 public:
  Memory(std::shared_ptr<Adversary> world, Place place, uintptr_t tag)
      : world_(std::move(world)), place_(place), tag_(tag) {}

  void* Allocate(size_t bytes, size_t alignment) override {
    const std::scoped_lock lock(world_->mutex_);
    void* memory = nullptr;
    if (!world_->Admit(place_).ok() || posix_memalign(&memory, alignment, bytes) != 0)
      return nullptr;
    std::memset(memory, kPoison, bytes);
    world_->live_[reinterpret_cast<uintptr_t>(memory)] = bytes;
    return Retag(memory);
  }

  void Deallocate(void* handle, size_t bytes) override {
    const std::scoped_lock lock(world_->mutex_);
    void* memory = Retag(handle);
    world_->live_.erase(reinterpret_cast<uintptr_t>(memory));
    std::fill_n(static_cast<volatile char*>(memory), bytes, kPoison);
    std::free(memory);
  }

 private:
  void* Retag(void* pointer) const {
    return std::bit_cast<void*>(std::bit_cast<uintptr_t>(pointer) ^ tag_);
  }

  std::shared_ptr<Adversary> world_;
  Place place_;
  uintptr_t tag_;
};

class Adversary::LazyEvent final : public Event {
 public:
  explicit LazyEvent(const Context& context) : context_(context), world_(context.world()) {}

  // It takes a few looks.
  absl::StatusOr<bool> IsReached() const override {
    const std::scoped_lock lock(world_.mutex_);
    RETURN_IF_ERROR(world_.lost_[context_.place()]);
    if (++looks_ % 3 == 0) LazyWork::Force(MarkOutsideCapture());
    return mark_ == nullptr || mark_->done();
  }

  absl::Status Synchronize() const override {
    const std::scoped_lock lock(world_.mutex_);
    return world_.Block(context_.place(), MarkOutsideCapture());
  }

  LazyWork::Ref MarkOutsideCapture() const {
    if (capture_ == nullptr) return mark_;
    world_.Violate("an event that was recorded in a capture is used outside it");
    return mark_ = nullptr;
  }

 private:
  friend class LazyStream;

  const Context& context_;
  Adversary& world_;
  mutable LazyWork::Ref mark_;
  std::shared_ptr<LazyCapture> capture_;  // In which it was last recorded.
  mutable int looks_ = 0;
};

class Adversary::LazyStream final : public Stream {
 public:
  explicit LazyStream(const Context& context) : context_(context), world_(context.world()) {}
  ~LazyStream() override {
    const std::scoped_lock lock(world_.mutex_);
    LazyWork::Force(tail_);
  }

  absl::Status Launch(std::function<void()> body) {
    const std::scoped_lock lock(world_.mutex_);
    RETURN_IF_ERROR(world_.Admit(place()));
    if (!capturing()) ++world_.tally_.queued;
    Append([world = &world_, place = place(), counted = !capturing(), body = std::move(body)] {
      if (counted) --world->tally_.queued;
      if (world->lost_[place].ok()) body();
    });
    return absl::OkStatus();
  }

  absl::Status Copy(Address to, Address from, size_t bytes) override {
    const std::scoped_lock lock(world_.mutex_);
    if (bytes == 0) return world_.lost_[place()];
    if (to.place != place() && from.place != place())
      world_.Violate("a copy has no end on its device");
    const auto pageable = [&](Address end) {
      return end.place.is_host() && !world_.IsLive(end, bytes);
    };
    for (Address end : {to, from}) {
      if (!end.place.is_host() && end.place.kind != place().kind)
        world_.Violate("a copy with no peer");
      if (pageable(end)) ++world_.tally_.pageable_copies;
    }
    const auto reach = [world = &world_, bytes](Address end, bool plain) {
      return plain ? static_cast<char*>(end.handle) + end.offset : world->Resolve(end, bytes);
    };
    return Launch([=, plain_to = pageable(to), plain_from = pageable(from)] {
      void* target = reach(to, plain_to);
      const void* source = reach(from, plain_from);
      if (target != nullptr && source != nullptr) std::memcpy(target, source, bytes);
    });
  }

  absl::Status Record(Event& event) override {
    const std::scoped_lock lock(world_.mutex_);
    RETURN_IF_ERROR(world_.Admit(place()));
    auto& lazy = static_cast<LazyEvent&>(event);
    if (&lazy.context_ != &context_) world_.Violate("an event is recorded in another context");
    lazy.mark_ = capturing() ? captured_tail_ : tail_;
    lazy.capture_ = capturing() ? capture_ : nullptr;
    return absl::OkStatus();
  }

  absl::Status Wait(const Event& event) override {
    const std::scoped_lock lock(world_.mutex_);
    RETURN_IF_ERROR(world_.Admit(place()));
    const auto& lazy = static_cast<const LazyEvent&>(event);
    if (!context_.IsPeer(lazy.context_)) world_.Violate("a wait for the event of no peer");
    ++world_.tally_.waits;
    if (lazy.capture_ != nullptr && lazy.capture_->open) {
      if (!capturing()) Join(lazy.capture_);
      captured_tail_ = LazyWork::Create(nullptr, {captured_tail_, lazy.mark_});
    } else if (capturing()) {
      return Refuse("a capture waits for an event from outside it");
    } else {
      tail_ = LazyWork::Create(nullptr, {tail_, lazy.MarkOutsideCapture()});
    }
    return absl::OkStatus();
  }

  absl::Status Synchronize() override {
    const std::scoped_lock lock(world_.mutex_);
    return capturing() ? Refuse("a capturing stream is synchronised")
                       : world_.Block(place(), tail_);
  }

  absl::Status BeginCapture() override {
    const std::scoped_lock lock(world_.mutex_);
    if (capturing() || !context_.CanCapture()) return Refuse("a capture cannot begin");
    RETURN_IF_ERROR(world_.Admit(place()));
    Join(std::make_shared<LazyCapture>());
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Capture>> EndCapture() override {
    const std::scoped_lock lock(world_.mutex_);
    if (!capturing()) return Refuse("no capture is in progress");
    capture_->open = false;
    capture_->last = captured_tail_;
    RETURN_IF_ERROR(world_.Admit(place()));
    const auto joined = [&](const LazyWork::Ref& work) {
      return LazyWork::Follows(captured_tail_, work);
    };
    if (!std::ranges::all_of(capture_->work, joined)) {
      return Invalid(place().ToString(), ": a stream did not join the capture before its end");
    }
    return std::make_unique<LazyCapture>(*capture_);
  }

  absl::Status Replay(const Capture& capture) override {
    const std::scoped_lock lock(world_.mutex_);
    RETURN_IF_ERROR(Launch([] {}));
    ++world_.tally_.replays;
    tail_ = LazyWork::Instantiate(static_cast<const LazyCapture&>(capture).last, tail_);
    return absl::OkStatus();
  }

 private:
  Place place() const { return context_.place(); }
  bool capturing() const { return capture_ != nullptr && capture_->open; }

  void Join(std::shared_ptr<LazyCapture> capture) {
    capture_ = std::move(capture);
    captured_tail_ = LazyWork::Create(nullptr, {});
  }

  void Append(std::function<void()> body) {
    LazyWork::Ref& tail = capturing() ? captured_tail_ : tail_;
    tail = LazyWork::Create(std::move(body), {tail});
    if (capturing()) capture_->work.push_back(tail);
  }

  absl::Status Refuse(const std::string& why) {
    world_.Violate(why);
    return Invalid(place().ToString(), ": ", why);
  }

  const Context& context_;
  Adversary& world_;
  LazyWork::Ref tail_;
  std::shared_ptr<LazyCapture> capture_;
  LazyWork::Ref captured_tail_;
};

Adversary::Context::Context(std::shared_ptr<Adversary> world, Place place, bool can_capture)
    : DeviceContext(place), world_(std::move(world)), can_capture_(can_capture) {
  SetAllocator(MemoryKind::kDevice, std::make_shared<Memory>(world_, place, kDeviceBit));
  SetCap(MemoryKind::kDevice, size_t{1} << 30);
  SetAllocator(MemoryKind::kHost, std::make_shared<Memory>(world_, place, 0));
  SetAllocator(MemoryKind::kPinned, std::make_shared<Memory>(world_, place, 0));
}

absl::StatusOr<std::unique_ptr<Stream>> Adversary::Context::CreateStream() {
  RETURN_IF_ERROR(world_->Admit(place()));
  return std::make_unique<LazyStream>(*this);
}

absl::StatusOr<std::unique_ptr<Event>> Adversary::Context::CreateEvent() {
  RETURN_IF_ERROR(world_->Admit(place()));
  return std::make_unique<LazyEvent>(*this);
}

std::shared_ptr<DeviceContext> Adversary::Open(Place place, bool can_capture) {
  return std::make_shared<Context>(shared_from_this(), place, can_capture);
}

void Adversary::FailAfter(int64_t calls, Failure failure) {
  const std::scoped_lock lock(mutex_);
  calls_to_failure_ = calls;
  failure_ = failure;
}

bool Adversary::has_failed() const {
  const std::scoped_lock lock(mutex_);
  return calls_to_failure_ < 0;
}

Adversary::Tally Adversary::tally() const {
  const std::scoped_lock lock(mutex_);
  Tally tally = tally_;
  tally.allocations = std::ssize(live_);
  return tally;
}

absl::Status Adversary::Launch(Stream& stream, std::function<void()> kernel) {
  return static_cast<LazyStream&>(stream).Launch(std::move(kernel));
}

void* Adversary::Resolve(Address address, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto handle = std::bit_cast<uintptr_t>(address.handle);
  if (IsLive(address, bytes) && address.place.is_host() == ((handle & kDeviceBit) == 0)) {
    return std::bit_cast<char*>(handle & ~kDeviceBit) + address.offset;
  }
  if (bytes > 0) Violate("work touches memory that is not live");
  return nullptr;
}

void Adversary::Violate(std::string what) {
  const std::scoped_lock lock(mutex_);
  tally_.violations.push_back(std::move(what));
}

bool Adversary::IsLive(Address address, int64_t bytes) const {
  const uintptr_t first = (std::bit_cast<uintptr_t>(address.handle) & ~kDeviceBit) + address.offset;
  const auto past = live_.upper_bound(first);
  return past != live_.begin() && first + bytes <= std::prev(past)->first + std::prev(past)->second;
}

absl::Status Adversary::Admit(Place place) {
  const std::scoped_lock lock(mutex_);
  RETURN_IF_ERROR(lost_[place]);
  if (calls_to_failure_-- != 0) return absl::OkStatus();
  if (failure_ == Failure::kOnce) return absl::InternalError(place.ToString() + " refused a call");
  return lost_[place] = absl::UnavailableError(place.ToString() + " is lost");
}

absl::Status Adversary::Block(Place place, const LazyWork::Ref& work) {
  tally_.blocked_threads.insert(std::this_thread::get_id());
  LazyWork::Force(work);
  return lost_[place];
}

}  // namespace plait
