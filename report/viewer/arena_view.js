// The map of an arena: which bytes hold what, from the first kernel that touches them to the last.

/** @type {function(!Plan, (!Object|undefined)): !ChartContents} */
function mapOf(plan, arena) {
  if (!arena) return {boxes: [], rows: [], arrows: []};
  const boxes = arena.blocks.flatMap(({label, offset, bytes, steps}) => {
    const users = steps.map((i) => plan.steps[i]).filter((step) => step.span);
    if (users.length === 0) return [];
    return {
      begin: users.reduce((first, step) => Math.min(first, step.span.begin), Infinity),
      end: maxOf(users, (step) => step.span.end),
      top: 1 - (offset + bytes) / arena.bytes,
      bottom: 1 - offset / arena.bytes,
      node: users[0],
      labels: [label, bytesText(bytes)],
      hint: `${label}: ${bytesText(bytes)} at offset ${offset}, from ${users[0].name}`,
      faint: label === 'scratch',
    };
  });
  const rows = [0, 0.5, 1].map((share) => ({label: bytesText(share * arena.bytes), y: 1 - share}));
  return {boxes, rows, arrows: []};
}

/** @type {function(!Plan): string} */
function arenaCaption({view: {arenas, live_bytes}}) {
  if (arenas.length === 0) return 'this plan needs no arena';
  return `offset against time; ${bytesText(sumOf(arenas, (arena) => arena.bytes))} planned, ${
      bytesText(live_bytes)} live at most`;
}
