#include "api/form_team.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_split.h"
#include "api/checksum.h"
#include "device/comm/nccl_context.h"
#include "device/environment.h"
#include "device/error.h"
#include "device/platforms.h"

namespace plait {
namespace {

bool WantsNccl(const SessionOptions& options) {
  return options.device.kind == DeviceKind::kCuda && Setting("PLAIT_NCCL") != "0";
}

}  // namespace

absl::Status SessionOptions::SetDevices(std::string_view list) {
  std::vector<Place> places;
  for (std::string_view text : absl::StrSplit(list, ',')) {
    ASSIGN_OR_RETURN(places.emplace_back(), Place::Parse(text));
  }
  if (ranks != nullptr && ranks->size() > 1) {
    if (std::ssize(places) > ranks->local_size()) {
      return Invalid(
          "there are ", places.size(), " devices for the ", ranks->local_size(),
          " ranks of this machine, but a rank takes one: start as many ranks as devices");
    }
    Place own = places[ranks->local_rank() % places.size()];
    if (const auto platform = FindPlatform(own.kind); list == Name(own.kind) && platform.ok()) {
      const size_t count = std::max<size_t>((*platform)->Devices().size(), 1);
      own.index = static_cast<int16_t>(ranks->local_rank() % count);
    }
    places = {own};
  }
  device = places[0];
  replicas.assign(places.begin() + 1, places.end());
  return absl::OkStatus();
}

absl::StatusOr<Team> FormTeam(const Program& program, const SessionOptions& options) {
  Team team = {.places = {options.device}, .sample_axes = options.sample_axes};
  for (const auto& [name, axis] : options.sample_axes) {
    const auto takes_it = [&](const Block& block) {
      return std::ranges::count(block.inputs, name, &Input::name) > 0;
    };
    if (std::ranges::none_of(program.blocks, takes_it)) {
      return Invalid("sample_axes names \"", name, "\", which is no input");
    }
  }
  for (Place place : options.replicas) {
    if (place.kind != options.device.kind) {
      return Invalid("replicas on ", options.device.ToString(), " and ", place.ToString(),
                     " would round differently, so they must be of one kind");
    }
    if (std::ranges::count(team.places, place) > 0) {
      return Invalid(place.ToString(), " is listed twice, but each replica needs its own device");
    }
    team.places.push_back(place);
  }
  if (options.ranks != nullptr) {
    if (!options.replicas.empty()) return Invalid("a rank takes one device, and no replicas");
    team.rank = options.ranks->rank();
    team.ranks = options.ranks->size();
  }
  team.sharded = options.shard_optimizer && team.size() > 1
                     ? OptimizerSlots(program)
                     : std::vector<bool>(program.state.size() + 1);
  return team;
}

std::string Opening(const Program& program, const SessionOptions& options) {
  constexpr const char* kTiers[] = {"tuned", "portable", "reference"};
  return absl::StrCat("opening a program with ", ChecksumOf(program).ToString(), " on ",
                      Name(options.device.kind), ", with ",
                      kTiers[static_cast<int>(options.kernels)], " kernels",
                      options.allow_tf32 ? ", TF32" : "", WantsNccl(options) ? ", NCCL" : "",
                      options.shard_optimizer ? ", a sharded optimizer" : "");
}

absl::Status ConnectRanks(SessionCore& core) {
  Ranks& ranks = *core.options.ranks;
  Devices& devices = core.runtime.devices;
  devices.Connect(ranks.comm());
  if (core.options.trace) ranks.comm()->TraceTo(core.options.trace);
  if (!WantsNccl(core.options)) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::shared_ptr<CommContext> nccl,
                   JoinNccl(ranks, devices.context(core.options.device)),
                   _ << "with PLAIT_NCCL=0 the ranks go through host memory, and may share a GPU");
  devices.Connect(std::move(nccl));
  return absl::OkStatus();
}

}  // namespace plait
