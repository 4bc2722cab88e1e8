// An inspection as JSON, whose keys are the names of the fields.

#ifndef PLAIT_REPORT_INSPECTION_JSON_H_
#define PLAIT_REPORT_INSPECTION_JSON_H_

#include "nlohmann/json.hpp"
#include "report/inspection.h"

namespace plait {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(SourceOp, name, type, location);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(OpTime, sources, type, kernel, place, result,
                                                  calls, nanos, flops, bytes);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView::Value, label, type, kind, where);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView::Step, type, call, kernel, sources,
                                                  inputs, outputs, strand, position, flops, bytes,
                                                  nanos);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView::Strand, place, stream, commits);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView::Wait, from, to, kind);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView::Result, name, value, is_state);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView::Block, label, offset, bytes, steps);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView::Arena, name, bytes, blocks);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView::Span, step, lane, is_main, begin, end);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanView, name, sources, values, steps, strands,
                                                  waits, results, arenas, live_bytes, lanes, spans,
                                                  critical_path);
// The text is left out.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Inspection, title, plans, runs, times);

}  // namespace plait

#endif  // PLAIT_REPORT_INSPECTION_JSON_H_
