#include "report/trace_json.h"

#include <algorithm>
#include <map>
#include <vector>

#include "nlohmann/json.hpp"

namespace plait {

std::string TraceJson(const Trace& trace) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  std::vector<Trace::Span> spans = trace.spans();
  std::ranges::stable_sort(spans, {}, &Trace::Span::begin);
  nlohmann::json events = nlohmann::json::array();
  std::map<std::string_view, size_t> tracks;
  for (const Trace::Span& span : spans) {
    const auto [track, fresh] = tracks.try_emplace(span.lane, tracks.size() + 1);
    if (fresh) {
      events.push_back({{"ph", "M"},
                        {"name", "thread_name"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"args", {{"name", span.lane}}}});
    }
    events.push_back({{"ph", "X"},
                      {"name", span.name},
                      {"pid", 1},
                      {"tid", track->second},
                      {"ts", Microseconds(span.begin - spans[0].begin).count()},
                      {"dur", Microseconds(span.end - span.begin).count()},
                      {"args", {{"for", span.detail}}}});
  }
  return nlohmann::json{{"traceEvents", std::move(events)}}.dump(
      -1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace plait
