// Places what is shown of a graph, with dagre.

// dagre's work and the width of its result grow with the layers that its edges cross. So the long
// edges of a dense graph, or from a forward pass to the backward one, are drawn as arcs without it.
const MOST_LAYERS_IN_AN_EDGE = 8;
const MOST_LAYERS_CROSSED = 1200;
const SPACING = {
  nodesep: 18,
  ranksep: 30,
  edgesep: 10
};
const MOST_ARCS = 1500;

/** @typedef {{x: number, y: number, width: number, height: number}} Frame By its centre. */

/**
 * Edges of one kind between two boxes.
 * @typedef {{from: !Item, to: !Item, kind: string, points: (!Array<!Object>|undefined)}} Link
 */

/** @type {function(!Array<!PlanEdge>, !Array<!Item>): !Array<!Link>} The shortest first. */
function linksOf(edges, boxes) {
  const indices = new Map();
  boxes.forEach((box, i) => box.nodes.forEach((node) => indices.set(node, i)));
  const links = new Map();
  for (const {from, to, kind} of edges) {
    const [i, j] = [indices.get(from), indices.get(to)];
    if (i !== j) links.set(`${i} ${j} ${kind}`, {from: boxes[i], to: boxes[j], kind, i, j});
  }
  const all = [...links.values()].sort((a, b) => a.j - b.j);
  const layers = boxes.map(() => 0);
  for (const {i, j, kind} of all) {
    if (kind === 'data' || kind === 'after') layers[j] = Math.max(layers[j], layers[i] + 1);
  }
  // What needs nothing, such as an input, goes just before the first that needs it.
  const sources = all.filter(({i}) => layers[i] === 0).sort((a, b) => layers[b.j] - layers[a.j]);
  for (const {i, j} of sources) layers[i] = layers[j] - 1;
  for (const link of all) link.crosses = Math.max(1, layers[link.j] - layers[link.i]);
  return all.sort((a, b) => a.crosses - b.crosses || (a.j - a.i) - (b.j - b.i));
}

/**
 * @param {!Array<!PlanEdge>} edges
 * @param {{boxes: !Array<!Item>, clusters: !Array<!Item>}} shown
 * @param {function(!Item): {width: number, height: number}} sizeOf
 * @return {{frames: !Map<!Item, !Frame>, links: !Array<!Link>, omitted: number}}
 */
function arrange(edges, {boxes, clusters}, sizeOf) {
  const ids = new Map([...boxes, ...clusters].map((item, i) => [item, `n${i}`]));
  const frames = new Map([...ids].map(([item, v]) => {
    const size = item.opened ? {width: 0, height: 0} : sizeOf(item);
    return [item, {v, parent: ids.get(item.parent), ...size}];
  }));

  const links = linksOf(edges, boxes);
  const routes = new Map();
  let room = MOST_LAYERS_CROSSED;
  for (const link of links) {
    if (link.kind === 'event' || link.kind === 'fence' || routes.has(`${link.i} ${link.j}`))
      continue;
    if (link.crosses > MOST_LAYERS_IN_AN_EDGE || (room -= link.crosses) < 0) break;
    link.route = {v: ids.get(link.from), w: ids.get(link.to)};
    routes.set(`${link.i} ${link.j}`, link.route);
  }
  const place = () => dagre.layout([...frames.values()], [...routes.values()], SPACING, {});
  try {
    if (boxes.length > 0) place();
  } catch {
    // dagre fails on a rare graph with clusters. Those are then left out, and only their boxes
    // placed.
    for (const cluster of clusters) frames.delete(cluster);
    for (const frame of frames.values()) frame.parent = undefined;
    place();
  }

  let arcs = 0;
  const drawn = links.filter((link) => link.route || link.kind !== 'data' || ++arcs <= MOST_ARCS);
  for (const link of drawn) link.points = link.route?.points;
  return {frames, links: drawn, omitted: links.length - drawn.length};
}

/** @type {function(!Link, !Map<!Item, !Frame>): string} As SVG has it. */
function pathOf({from, to, points}, frames) {
  if (!points) {
    const [a, b] = [frames.get(from), frames.get(to)];
    const [x0, x1] = [a.x + a.width / 2, b.x + b.width / 2];
    const bulge = Math.max(x0, x1) + 20 + Math.sqrt(Math.abs(b.y - a.y)) * 3;
    return `M${x0} ${a.y}C${bulge} ${a.y} ${bulge} ${b.y} ${x1} ${b.y}`;
  }
  let path = `M${points[0].x} ${points[0].y}`;
  for (let i = 1; i + 1 < points.length; ++i) {
    const [here, next] = [points[i], points[i + 1]];
    path += `Q${here.x} ${here.y} ${(here.x + next.x) / 2} ${(here.y + next.y) / 2}`;
  }
  return `${path}L${points.at(-1).x} ${points.at(-1).y}`;
}
