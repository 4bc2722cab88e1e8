// The timeline: a lane for each thread and stream, under one for the critical path.

/** @type {function(!Plan): !ChartContents} */
function timelineOf(plan) {
  const labels = plan.timed ? ['critical path', ...plan.lanes] : plan.lanes;
  const rows = Math.max(labels.length, 3);
  const boxOf = ({step, begin, end, is_main}, row) => {
    const what = is_main ? '' : step.stream ? 'queueing ' : 'part of ';
    return {
      begin,
      end,
      top: (row + 0.1) / rows,
      bottom: (row + 0.9) / rows,
      node: step,
      labels: is_main ? [step.name, typeText(step)] : [],
      hint: `${what}${step.name} (${step.type})${plan.timed ? `, ${timeText(end - begin)}` : ''}`,
      faint: !is_main,
    };
  };
  const firstLane = labels.length - plan.lanes.length;
  const boxes = new Map(plan.spans.map((span) => [span, boxOf(span, firstLane + span.lane)]));
  const critical = plan.criticalPath.filter((step) => step.span).map((step) => boxOf(step.span, 0));
  const arrows = plan.waits.filter(({from, to}) => from.span && to.span)
                     .filter(({from, to}) => from.span.lane !== to.span.lane)
                     .map(({from, to, kind}) => ({
                            from: boxes.get(from.span),
                            to: boxes.get(to.span),
                            colour: kind === 'order' ? '#667085' : '#d9480f',
                          }));
  return {
    boxes: [...critical, ...boxes.values()],
    rows: labels.map((label, row) => ({label, y: (row + 0.5) / rows})),
    arrows,
  };
}

/** @type {function(!Plan): string} */
function timelineCaption(plan) {
  if (!plan.timed) return 'not timed: the kernels in the order of the plan';
  const nanos = sumOf(plan.criticalPath, (step) => step.nanos);
  return `a typical run of ${timeText(plan.duration)}; the critical path has ${
      counted(plan.criticalPath.length, 'op')} and takes ${timeText(nanos)}`;
}
