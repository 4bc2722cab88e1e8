#include "executor/state.h"

#include <map>
#include <memory>
#include <utility>

#include "absl/base/no_destructor.h"
#include "device/error.h"
#include "tensor/transfer.h"

namespace plait {
namespace {

// Copies that are made ready first, so that nothing but a device's fault can stop them.
class CopyBatch {
 public:
  absl::Status Add(const Tensor& to, const Tensor& from, DeviceContext& context) {
    if (to.bytes() == 0) return absl::OkStatus();
    std::unique_ptr<Stream>& stream = streams_[context.place()];
    if (stream == nullptr) {
      ASSIGN_OR_RETURN(stream, context.CreateStream());
    }
    copies_.push_back({stream.get(), to.address(), from.address(), to.bytes()});
    return absl::OkStatus();
  }

  absl::Status Run() const {
    absl::Status status;
    for (const auto& [stream, to, from, bytes] : copies_) {
      status.Update(stream->Copy(to, from, bytes));
    }
    for (const auto& [place, stream] : streams_) status.Update(stream->Synchronize());
    return status;
  }

 private:
  struct Copy {
    Stream* stream;
    Address to, from;
    int64_t bytes;
  };

  std::map<Place, std::unique_ptr<Stream>> streams_;
  std::vector<Copy> copies_;
};

}  // namespace

absl::Status State::Add(const StateVariable& variable, DeviceContext& context) {
  const auto add = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(Tensor value, Tensor::Allocate(variable.type, &context));
    ASSIGN_OR_RETURN(const Tensor initial,
                     variable.initial ? *variable.initial : Tensor::Zeros(variable.type));
    RETURN_IF_ERROR(Transfer(value, initial, context));
    values_.push_back({std::move(value)});
    contexts_.push_back(&context);
    return absl::OkStatus();
  };
  return Within(absl::StrCat("state \"", variable.name, "\""), add());
}

absl::StatusOr<Leases::Lease> State::UnlessLost(absl::StatusOr<Leases::Lease> lease) const {
  if (lease.ok()) RETURN_IF_ERROR(health_);
  return lease;
}

absl::StatusOr<Leases::Lease> State::LeaseToRead(const Interrupt& interrupt) const {
  return UnlessLost(leases_.ToRead(interrupt));
}

absl::StatusOr<Leases::Lease> State::LeaseToWrite(const Interrupt& interrupt) {
  return UnlessLost(leases_.ToWrite(interrupt));
}

absl::Status State::Commit(absl::Span<const int> slots, const Interrupt& interrupt,
                           absl::FunctionRef<absl::Status()> write) {
  ASSIGN_OR_RETURN(const Leases::Lease lease, leases_.ToCommit(interrupt));
  RETURN_IF_ERROR(interrupt.Check());
  static const absl::NoDestructor<absl::Status> cut_short(
      absl::InternalError("the state is lost, since a commit was cut short"));
  for (int slot : slots) ++values_[slot].version;
  health_ = *cut_short;  // It stays if `write` throws.
  health_ = Within("the state is lost, since a commit failed", write());
  if (health_.ok()) ++version_;
  return health_;
}

absl::StatusOr<std::vector<Tensor>> State::Read(absl::Span<const int> slots,
                                                uint64_t* version) const {
  std::vector<Tensor> copies;
  CopyBatch batch;
  for (int slot : slots) {
    ASSIGN_OR_RETURN(copies.emplace_back(), Tensor::Allocate(value(slot).type()));
    RETURN_IF_ERROR(batch.Add(copies.back(), value(slot), *contexts_[slot]));
  }
  ASSIGN_OR_RETURN(const Leases::Lease lease, LeaseToRead());
  RETURN_IF_ERROR(batch.Run());
  if (version != nullptr) *version = version_;
  return copies;
}

absl::Status State::Write(absl::Span<const int> slots, absl::Span<const Tensor> values) {
  CopyBatch batch;
  for (size_t i = 0; i < slots.size(); ++i) {
    RETURN_IF_ERROR(batch.Add(value(slots[i]), values[i], *contexts_[slots[i]]));
  }
  ASSIGN_OR_RETURN(const Leases::Lease lease,
                   std::ssize(slots) == size() ? leases_.ToWrite() : LeaseToWrite());
  return Commit(slots, {}, [&] { return batch.Run(); });
}

}  // namespace plait
