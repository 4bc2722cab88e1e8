// What is said of the selected node, and the list of a search's matches.

/**
 * A heading and the first of some items, or nothing if there are none.
 * @type {function(string, !Array<T>, function(T): !Array<!Child>): !Array<!Element>}
 * @template T
 */
function listOf(heading, items, describe) {
  const MOST = 100;
  if (items.length === 0) return [];
  const rows = items.slice(0, MOST).map((item) => html('li', {}, ...describe(item)));
  if (items.length > MOST) rows.push(html('li', {}, faint(`and ${items.length - MOST} more`)));
  return [html('h3', {}, heading), html('ul', {}, ...rows)];
}

/** @type {function(...(string|boolean)): !Element} */
const faint = (...facts) => html('span', {class: 'faint'}, ` ${facts.filter(Boolean).join(', ')}`);

/** @type {function(!Viewer, !PlanNode, string=): !Element} */
const linkTo = (viewer, node, text = node.name) =>
    html('button', {class: 'link', click: () => viewer.select(node)}, text);

/** @type {function(!Viewer, !PlanNode): !Array<!Element>} */
function detailsOf(viewer, node) {
  const line = (...facts) => html('p', {}, facts.filter(Boolean).join(', '));
  const {plan} = viewer;
  const about = node.role !== 'step' ? [line(node.role)] : [
    html('code', {}, shortened(node.call, 2000)),
    line(
        node.kernel ? `kernel: ${node.kernel}` : 'no kernel: it moves no data',
        `on ${node.stream || node.place}`, `strand ${node.strand}`,
        node.commits && 'in the commit'),
    line(
        ...node.nanos === 0 ?
            [] :
            [
              timeText(node.nanos), `${rateText(node.flops, node.nanos)} GFLOP/s`,
              `${rateText(node.bytes, node.nanos)} GB/s`, node.critical && 'on the critical path'
            ]),
  ];
  const describeValue = (value, name) =>
      [name,
       faint(
           value.type, value.kind === 'dummy' ? 'order only' : value.where,
           value.states.length > 0 && `becomes state ${value.states.join(', ')}`)];
  const describeWait = (end) => (wait) => [linkTo(viewer, wait[end]), faint(wait.kind)];
  return [
    html('h2', {}, node.name),
    ...about,
    ...listOf(
        node.sources.length > 1 ? 'Fused from' : 'From', node.sources,
        ({name, type, location}) => [name, faint(type, location)]),
    ...listOf(
        'Inputs', node.inputs,
        (value) => describeValue(
            value, value.writer ? linkTo(viewer, value.writer, value.label) : value.label)),
    ...listOf('Outputs', node.outputs, (value) => describeValue(value, value.label)),
    ...listOf(
        'Read by', [...new Set(node.outputs.flatMap((value) => value.readers))],
        (reader) => [linkTo(viewer, reader), faint(reader.type)]),
    ...listOf('Waits for', plan.waits.filter((wait) => wait.to === node), describeWait('from')),
    ...listOf('Awaited by', plan.waits.filter((wait) => wait.from === node), describeWait('to')),
  ];
}

/** @type {function(!Viewer, !Array<!PlanNode>): !Array<!Element>} */
function matchesOf(viewer, nodes) {
  return [
    html('h2', {}, nodes.length === 1 ? '1 match' : `${nodes.length.toLocaleString('en')} matches`),
    ...listOf(
        'Enter goes to each in turn', nodes, (node) => [linkTo(viewer, node), faint(node.type)]),
  ];
}
