#include "report/trace_json.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "report/json_text.h"

namespace plait {

std::string TraceJson(const Trace& trace) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  const std::vector<Trace::Span> spans = trace.spans();
  std::vector<size_t> order(spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return spans[i].begin; });

  nlohmann::json events = nlohmann::json::array();
  std::map<std::string_view, size_t> tracks;
  for (size_t i : order) {
    const auto [track, is_new] = tracks.try_emplace(spans[i].lane, tracks.size() + 1);
    if (!is_new) continue;
    events.push_back({{"ph", "M"},
                      {"name", "thread_name"},
                      {"pid", 1},
                      {"tid", track->second},
                      {"args", {{"name", spans[i].lane}}}});
  }
  const auto add = [&](const Trace::Span& span, Trace::Clock::time_point time,
                       nlohmann::json event) {
    event["pid"] = 1;
    event["tid"] = tracks[span.lane];
    event["ts"] = Microseconds(time - spans[order[0]].begin).count();
    events.push_back(std::move(event));
  };
  // An arrow's end belongs to the span that it lies within.
  const auto middle = [](const Trace::Span& span) {
    return span.begin + (span.end - span.begin) / 2;
  };
  for (size_t arrows = 0; size_t i : order) {
    const Trace::Span& span = spans[i];
    add(span, span.begin,
        {{"ph", "X"},
         {"name", span.name},
         {"dur", Microseconds(span.end - span.begin).count()},
         {"args", {{"for", span.detail}}}});
    for (const auto& [other, kind] : span.waits) {
      const size_t id = ++arrows;
      add(spans[other], middle(spans[other]),
          {{"ph", "s"}, {"cat", "wait"}, {"name", kind}, {"id", id}});
      add(span, middle(span),
          {{"ph", "f"}, {"cat", "wait"}, {"name", kind}, {"id", id}, {"bp", "e"}});
    }
  }
  return JsonText({{"traceEvents", std::move(events)}});
}

}  // namespace plait
