// A tree of groups over the nodes of a plan, which keeps what is shown small however large that is.
// Each group is a stretch of an order that the nodes can run in, so closing one makes no cycle.

const MOST_CHILDREN = 120;  // A group with more has them in numbered parts.
const MOST_SHOWN_AT_FIRST = 64;
const MOST_SHOWN = 400;

/**
 * A group, or with no children one node. `opened` is 0, or says when it was.
 * @typedef {{label: string, nodes: !Array<!PlanNode>, children: !Array<!Item>, parent: ?Item,
 *     opened: number}} Item
 */

/**
 * The scopes of "encoder/layer.0/MatMul", or without slashes those of "encoder.0.proj".
 * @type {function(!PlanNode): ?Array<string>}
 */
function scopesOf(step) {
  const DEEPEST = 12;
  const name = step.sources[0]?.name;
  return name?.split(name.includes('/') ? '/' : '.', DEEPEST).filter(Boolean).slice(0, -1);
}

/** @type {function(!Plan, string): !Array<{node: !PlanNode, path: !Array<string>}>} */
function pathsOf(plan, mode) {
  const ends = (nodes, label) =>
      nodes.map((node) => ({node, path: nodes.length > 6 ? [label] : []}));
  const strandOf = (step) => [`${step.commits ? 'commit, ' : ''}strand ${step.strand}${
      step.stream && ` on ${step.stream}`}`];
  let latest = [];  // A step that came from none of the user's ops stays with the one before it.
  const steps = mode === 'strand' ?
      plan.steps.map((node) => ({node, path: strandOf(node)})) :
      plan.steps.toSorted((a, b) => a.position - b.position)
          .map((node) => ({node, path: latest = scopesOf(node) ?? latest}));
  return [...ends(plan.inputs, 'inputs'), ...steps, ...ends(plan.results, 'results')];
}

/** @type {function(!PlanNode, !Array<string>): string} Its name, less the scopes in `path`. */
function labelOf({name}, path) {
  for (const scope of [`/${path.join('/')}/`, `${path.join('/')}/`, `${path.join('.')}.`]) {
    if (path.length > 0 && name.startsWith(scope)) return name.slice(scope.length);
  }
  return name;
}

/** @type {function(string, !Array<!Item>): !Item} */
function groupOf(label, children) {
  if (children.length > MOST_CHILDREN) {
    const size = Math.max(24, Math.ceil(children.length / 24));
    const parts = [];
    for (let i = 0; i < children.length; i += size) {
      const part = children.slice(i, i + size);
      const range = `${shortened(part[0].label, 16)} to ${shortened(part.at(-1).label, 16)}`;
      parts.push(part.length === 1 ? part[0] : groupOf(range, part));
    }
    children = parts;
  }
  const group = {label, children, nodes: children.flatMap((child) => child.nodes), opened: 0};
  for (const child of children) child.parent = group;
  return group;
}

/** @type {function(!Array<{node: !PlanNode, path: !Array<string>}>, number): !Array<!Item>} */
function itemsOf(entries, depth) {
  const items = [];
  for (let begin = 0, end = 0; begin < entries.length; begin = end) {
    const {node, path} = entries[end++];
    const scope = path[depth];
    if (scope === undefined) {
      items.push({label: labelOf(node, path), nodes: [node], children: [], opened: 0});
      continue;
    }
    while (entries[end]?.path[depth] === scope) ++end;
    const children = itemsOf(entries.slice(begin, end), depth + 1);
    const [first] = children;
    if (children.length === 1 && first.label !== first.nodes[0].name)
      first.label = `${scope}/${first.label}`;
    items.push(children.length === 1 ? first : groupOf(scope, children));
  }
  return items;
}

class Groups {
  #clock = 0;

  /**
   * @param {!Plan} plan
   * @param {string} mode
   */
  constructor(plan, mode) {
    this.root = groupOf('', itemsOf(pathsOf(plan, mode), 0));
    /** @type {!Map<!PlanNode, !Item>} */
    this.leaves = new Map();
    const note = (item) => item.children.length > 0 ? item.children.forEach(note) :
                                                      this.leaves.set(item.nodes[0], item);
    this.root.children.forEach(note);
    while (this.openLevel(MOST_SHOWN_AT_FIRST)) continue;
  }

  /**
   * @return {{boxes: !Array<!Item>, clusters: !Array<!Item>}} The open groups, and what is in
   *     them.
   */
  shown() {
    const shown = {boxes: [], clusters: []};
    const visit = (item) => {
      (item.opened ? shown.clusters : shown.boxes).push(item);
      if (item.opened) item.children.forEach(visit);
    };
    this.root.children.forEach(visit);
    return shown;
  }

  /**
   * Opens every closed group that is shown, unless more than `most` would then be.
   * @type {function(number): boolean}
   */
  openLevel(most) {
    const {boxes} = this.shown();
    const closed = boxes.filter((box) => box.children.length > 0);
    if (boxes.length + sumOf(closed, (group) => group.children.length - 1) > most) return false;
    for (const group of closed) group.opened = ++this.#clock;
    return closed.length > 0;
  }

  /** As `openLevel`, or else opens as many of the first groups as there is room for. */
  openMore() {
    const {boxes} = this.shown();
    let room = MOST_SHOWN - boxes.length;
    for (const group of boxes.filter((box) => box.children.length > 0)) {
      if ((room -= group.children.length - 1) >= 0) group.opened = ++this.#clock;
    }
  }

  /**
   * Opens a group and those around it. To make room, it closes those opened longest ago.
   * @param {!Item} group
   */
  open(group) {
    const before = this.#clock;
    for (let item = group; item !== this.root; item = item.parent) item.opened = ++this.#clock;
    for (let shown = this.shown(); shown.boxes.length > MOST_SHOWN; shown = this.shown()) {
      const [oldest] = shown.clusters.sort((a, b) => a.opened - b.opened);
      if (oldest.opened > before) break;
      this.close(oldest);
    }
  }

  /** @param {!Item} group */
  close(group) {
    group.opened = 0;
    for (const child of group.children) {
      if (child.opened) this.close(child);
    }
  }
}
