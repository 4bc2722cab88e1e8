#include "device/comm/ranks.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/crc/crc32c.h"
#include "device/comm/mpi_library.h"
#include "device/comm/mpi_transport.h"
#include "device/error.h"

namespace plait {
namespace {

using enum Collective::Kind;

constexpr double kForEver = 1e9;  // In seconds. Any longer might overflow a clock.
constexpr char kAtItsEnd[] = "at its end";

// Abseil's own hashes differ from process to process.
int64_t Digest(std::string_view text) {
  return std::ssize(text) << 32 | static_cast<uint32_t>(absl::ComputeCrc32c(text));
}

}  // namespace

// What each rank brings to a meeting.
struct Ranks::Note {
  int64_t code;    // Of the outcome.
  int64_t digest;  // Of the purpose, or of the failure's message.
  int64_t number;
};

bool Ranks::WereLaunched() { return LaunchedRanks() != 1; }

absl::StatusOr<std::shared_ptr<Ranks>> Ranks::Join(std::optional<double> timeout_seconds) {
  if (timeout_seconds && !(*timeout_seconds > 0)) {
    return Invalid("the ranks' time-out must be above 0 seconds, not ", *timeout_seconds);
  }
  static constinit ProcessClaim mpi;
  if (WereLaunched() && !mpi.Take()) return LeftInParent("MPI");
  const double seconds = std::min(timeout_seconds.value_or(kDefaultTimeoutSeconds), kForEver);
  const auto open = [&]() -> absl::StatusOr<std::shared_ptr<Ranks>> {
    if (!WereLaunched()) return std::shared_ptr<Ranks>(new Ranks);
    ASSIGN_OR_RETURN(std::unique_ptr<Transport> transport, OpenMpiTransport(seconds));
    ASSIGN_OR_RETURN(std::shared_ptr<Ranks> ranks, Over(std::move(transport), seconds));
    on_exit(
        [](int status, void* self) { status == 0 ? static_cast<Ranks*>(self)->AtExit() : void(); },
        ranks.get());
    return ranks;
  };
  static const absl::NoDestructor<absl::StatusOr<std::shared_ptr<Ranks>>> joined(open());
  if (timeout_seconds && joined->ok() && (**joined)->comm_)
    (**joined)->comm_->set_timeout_seconds(seconds);
  return *joined;
}

// Another rank may have much left to do by itself. Each call that it makes with this one fails.
void Ranks::AtExit() {
  const std::unique_lock turn(turn_, std::try_to_lock);
  if (!IsMpiToBeClosed() || !turn) return;
  if (comm_) comm_->set_timeout_seconds(kForEver);
  while (!Agree(kAtItsEnd).ok() && !lost()) {
  }
  CloseMpi();
}

absl::StatusOr<std::shared_ptr<Ranks>> Ranks::Over(std::unique_ptr<Transport> transport,
                                                   double timeout_seconds) {
  std::shared_ptr<Ranks> ranks(new Ranks);
  if (transport->size() == 1) return ranks;
  ranks->comm_ = std::make_shared<HostComm>(std::move(transport), timeout_seconds);
  RETURN_IF_ERROR(ranks->FindNeighbours());
  return ranks;
}

void Ranks::Leave() { CloseMpi(); }

std::unique_lock<std::recursive_mutex> Ranks::TakeTurn() {
  // A thread of the parent may have had it.
  if (birthplace_.inherited()) return {};
  return std::unique_lock(turn_);
}

absl::Status Ranks::FindNeighbours() {
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  cpu_set_t mask = {};
  sched_getaffinity(0, sizeof mask, &mask);
  const std::array own = {Digest(host.data()),
                          Digest({reinterpret_cast<const char*>(&mask), sizeof mask})};
  std::vector<std::array<int64_t, 2>> all(size());
  RETURN_IF_ERROR(Gather(all.data(), &own, sizeof own));
  const auto here = [&](const auto& other) { return other[0] == own[0]; };
  local_rank_ = static_cast<int>(std::count_if(all.begin(), all.begin() + rank(), here));
  local_size_ = static_cast<int>(std::ranges::count_if(all, here));
  sharing_processors_ = static_cast<int>(std::ranges::count(all, own));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> Ranks::Meet(std::string_view purpose,
                                                 const absl::Status& outcome, int64_t number) {
  const auto turn = TakeTurn();
  const Note own = {outcome.raw_code(), Digest(outcome.ok() ? purpose : outcome.message()), number};
  std::vector<Note> notes(size());
  absl::Status verdict = Gather(notes.data(), &own, sizeof own);
  if (verdict.ok()) verdict = Judge(purpose, outcome, notes);
  last_meeting_failed_ = !verdict.ok();
  RETURN_IF_ERROR(verdict);
  std::vector<int64_t> numbers(size());
  std::ranges::transform(notes, numbers.begin(), &Note::number);
  return numbers;
}

absl::Status Ranks::Judge(std::string_view purpose, const absl::Status& outcome,
                          absl::Span<const Note> notes) {
  const Note* odd = std::ranges::find_if(notes, [&](const Note& note) {
    return note.code != notes[0].code || note.digest != notes[0].digest;
  });
  if (odd == notes.end()) return outcome;

  const Note* worst = std::ranges::min_element(
      notes, {}, [](const Note& note) { return std::tuple(note.code == 0, note.number); });
  const int speaker = static_cast<int>((worst->code != 0 ? worst : odd) - notes.begin());
  std::string said(outcome.ok() ? purpose : outcome.message());
  std::string first = said;
  RETURN_IF_ERROR(Broadcast(said, speaker));
  if (worst->code != 0) {
    return {static_cast<absl::StatusCode>(worst->code), absl::StrCat("rank ", speaker, ": ", said)};
  }
  RETURN_IF_ERROR(Broadcast(first));
  return absl::FailedPreconditionError(
      absl::StrCat("the ranks disagree: rank 0 is ", first, ", but rank ", speaker, " is ", said));
}

absl::Status Ranks::Conclude(const absl::Status& outcome) {
  const auto turn = TakeTurn();
  const bool known = !outcome.ok() && (last_meeting_failed_ || lost());
  return known ? outcome : Agree(kAtItsEnd, outcome);
}

absl::Status Ranks::Sum(std::string_view purpose, absl::Span<double> values) {
  if (!comm_) return absl::OkStatus();
  const auto turn = TakeTurn();
  RETURN_IF_ERROR(Agree(absl::StrCat(purpose, " (a sum of ", values.size(), " numbers)")));
  return comm_->Run({kAllReduce, Collective::Element::kFloat64, std::ssize(values)}, values.data(),
                    values.data());
}

absl::Status Ranks::Broadcast(void* data, int64_t bytes, int root) {
  if (!comm_) return absl::OkStatus();
  return comm_->Run({kBroadcast, Collective::Element::kByte, bytes, root}, data, data);
}

absl::Status Ranks::Broadcast(std::string& text, int root) {
  size_t size = text.size();
  RETURN_IF_ERROR(Broadcast(&size, sizeof size, root));
  text.resize(size);
  return Broadcast(text.data(), std::ssize(text), root);
}

absl::Status Ranks::Gather(void* all, const void* own, int64_t own_bytes) {
  if (comm_) return comm_->Run({kAllGather, Collective::Element::kByte, own_bytes}, all, own);
  std::copy_n(static_cast<const char*>(own), own_bytes, static_cast<char*>(all));
  return absl::OkStatus();
}

}  // namespace plait
