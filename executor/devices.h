// The devices that a session's program uses, the host among them.

#ifndef PLAIT_EXECUTOR_DEVICES_H_
#define PLAIT_EXECUTOR_DEVICES_H_

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "device/comm/comm_context.h"
#include "device/place.h"
#include "ops/device.h"
#include "ops/weight_cache.h"

namespace plait {

// Thread-safe once every device has been added. A place that is asked about must have been.
class Devices {
 public:
  // Does nothing if its place has a device already.
  void Add(const Device& device) { entries_.try_emplace(device.context->place(), device); }
  bool Has(Place place) const { return entries_.contains(place); }
  // In order, so the host first.
  std::vector<Place> places() const {
    std::vector<Place> places;
    places.reserve(entries_.size());
    for (const auto& [place, entry] : entries_) places.push_back(place);
    return places;
  }

  DeviceContext& context(Place place) const { return *entries_.at(place).device.context; }
  const KernelLibrary& kernels(Place place) const { return *entries_.at(place).device.kernels; }
  // The constants that have been uploaded to it.
  WeightCache& constants(Place place) const { return entries_.at(place).constants; }

  // Adds a way to the other ranks, for memory at the place of `comm`'s device.
  void Connect(std::shared_ptr<CommContext> comm) {
    entries_.at(comm->device().place()).comm = std::move(comm);
  }
  // Null if there is none.
  CommContext* comm(Place place) const { return entries_.at(place).comm.get(); }

  // Where the streams and events of a plan come from. The host has only those of collectives.
  DeviceContext& streams(Place place) const {
    return place.is_host() ? comm(place)->device() : context(place);
  }

  bool ArePeers(Place a, Place b) const { return context(a).IsPeer(context(b)); }

 private:
  struct Entry {
    explicit Entry(Device added) : device(std::move(added)), constants(*device.context) {}

    Device device;
    mutable WeightCache constants;
    std::shared_ptr<CommContext> comm;
  };

  std::map<Place, Entry> entries_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_DEVICES_H_
