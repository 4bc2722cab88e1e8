// Draws the graph, and lets the user move about it and open its groups.

const LEAST_LEGIBLE_SCALE = 0.8;

class GraphView {
  #element = byId('graph');
  #scene = this.#element.querySelector('g');
  #ruler = document.createElement('canvas').getContext('2d');
  #camera = {x: 0, y: 0, scale: 1};

  /** @param {!Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    onDrag(this.#element, (dx, dy) => this.#pan(dx, dy));
    this.#element.addEventListener('wheel', (event) => {
      event.preventDefault();
      if (!event.ctrlKey) return this.#pan(-event.deltaX, -event.deltaY);
      const {left, top} = this.#element.getBoundingClientRect();
      this.#zoom(Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
    });
    byId('zoom-in').onclick = () => this.#zoom(1.4);
    byId('zoom-out').onclick = () => this.#zoom(1 / 1.4);
    byId('fit').onclick = () => this.#fit(0);
    byId('open-more').onclick = () => this.#regroup(() => this.groups.openMore());
    byId('close-all').onclick = () => this.#regroup(() => this.groups.close(this.groups.root));
  }

  /** For another plan, or another way of grouping. */
  reset() {
    this.#regroup(() => this.groups = new Groups(this.viewer.plan, byId('grouping').value));
  }

  /** @param {!PlanNode} node Its groups are opened, and it is brought into view. */
  reveal(node) {
    const item = this.groups.leaves.get(node);
    if (!this.drawing.frames.has(item)) {
      this.groups.open(item.parent);
      this.#arrange();
    }
    const {x, y, width} = this.drawing.frames.get(item);
    const {clientWidth, clientHeight} = this.#element;
    const camera = this.#camera;
    const [left, top] = [camera.x + x * camera.scale, camera.y + y * camera.scale];
    const margin = width * camera.scale / 2;
    if (left > margin && left < clientWidth - margin && top > 30 && top < clientHeight - 30) return;
    camera.scale = Math.max(camera.scale, LEAST_LEGIBLE_SCALE);
    camera.x = clientWidth / 2 - x * camera.scale;
    camera.y = clientHeight / 2 - y * camera.scale;
    this.#pan(0, 0);
  }

  /** Shows the viewer's colouring, selection and matches. */
  paint() {
    const {colouring, selected, matches, plan} = this.viewer;
    const slowest =
        maxOf([...this.boxes.keys()], (item) => sumOf(item.nodes, (node) => node.nanos));
    for (const [{nodes}, element] of this.boxes) {
      element.querySelector('rect').setAttribute('fill', colouring.of(nodes, slowest));
      element.classList.toggle('selected', nodes.includes(selected));
      element.classList.toggle('match', nodes.some((node) => matches.has(node)));
    }
    for (const [{from, to}, element] of this.links) {
      element.classList.toggle('selected', from.nodes[0] === selected || to.nodes[0] === selected);
    }
    const key = (label, attributes) => html('span', {}, html('i', attributes), label);
    const {omitted} = this.drawing;
    byId('legend').replaceChildren(
        ...colouring.legend(slowest).map(
            ([label, fill]) => key(label, {style: `background: ${fill}`})),
        plan.timed ? key('critical path', {class: 'critical'}) : '',
        plan.waits.some((wait) => wait.kind !== 'order') ? key('event', {class: 'event'}) : '',
        omitted > 0 ? `${counted(omitted, 'long edge')} not drawn` : '');
  }

  /** @param {function()} change */
  #regroup(change) {
    change();
    this.#arrange();
    this.#fit(LEAST_LEGIBLE_SCALE);
    this.paint();
  }

  /** @param {!Item} group It stays where it is on the screen. */
  #toggle(group) {
    const before = this.drawing.frames.get(group);
    group.opened ? this.groups.close(group) : this.groups.open(group);
    this.#arrange();
    const after = this.drawing.frames.get(group) ?? before;
    const top = ({y, height}) => y - height / 2;
    const {scale} = this.#camera;
    this.#pan((before.x - after.x) * scale, (top(before) - top(after)) * scale);
    this.paint();
  }

  /** @type {function(!Item): !Array<string>} */
  #linesOf({label, nodes, children}) {
    const [node] = nodes;
    const nanos = sumOf(nodes, (each) => each.nanos);
    const facts = children.length > 0 ?
        [counted(nodes.length, nodes.some((each) => each.role === 'step') ? 'op' : 'value')] :
        node.role === 'step' ? [typeText(node), shortened(node.outputs[0].type, 24)] :
                               [shortened(node.type, 30)];
    return [
      (children.length > 0 ? '▸ ' : '') + shortened(label, 38),
      [...facts, nanos > 0 && timeText(nanos)].filter(Boolean).join('  ·  ')
    ];
  }

  /** @type {function(!Item): {width: number, height: number}} */
  #sizeOf(item) {
    const fonts = ['600 12px system-ui, sans-serif', '11px system-ui, sans-serif'];
    const widths = this.#linesOf(item).map((line, i) => {
      this.#ruler.font = fonts[i];
      return this.#ruler.measureText(line).width;
    });
    return {width: Math.max(...widths) + 24, height: 38};
  }

  #arrange() {
    const shown = this.groups.shown();
    this.drawing = arrange(this.viewer.plan.edges, shown, (item) => this.#sizeOf(item));
    const {frames, links} = this.drawing;
    this.boxes = new Map(shown.boxes.map((item) => [item, this.#box(item, frames.get(item))]));
    this.links = new Map(links.map((link) => {
      const far = link.kind === 'data' && !link.points ? 'far' : '';
      return [link, svg('path', {class: `edge ${link.kind} ${far}`, d: pathOf(link, frames)})];
    }));
    this.#scene.replaceChildren(
        ...shown.clusters.filter((item) => frames.has(item))
            .map((item) => this.#cluster(item, frames.get(item))),
        ...this.links.values(), ...this.boxes.values());
  }

  /** @type {function(!Item, !Frame): !Element} */
  #box(item, {x, y, width, height}) {
    const [node] = item.nodes;
    const isGroup = item.children.length > 0;
    const kind = isGroup ? 'group' : node.role === 'step' && !node.kernel ? 'free' : node.role;
    const click = () => isGroup ? this.#toggle(item) : this.viewer.select(node);
    const [name, facts] = this.#linesOf(item);
    return svg(
        'g', {
          class: `item ${kind} ${item.nodes.some((each) => each.critical) ? 'critical' : ''}`,
          transform: `translate(${x} ${y})`,
          'text-anchor': 'middle',
          tabindex: 0,
          click,
          keydown: (event) => event.key === 'Enter' && click(),
        },
        svg('title', {}, isGroup ? item.label : node.name), svg('rect', {
          x: -width / 2,
          y: -height / 2,
          width,
          height,
          rx: isGroup || node.role === 'step' ? 5 : 19
        }),
        svg('text', {class: 'name', y: -3}, name), svg('text', {y: 12}, facts));
  }

  /** @type {function(!Item, !Frame): !Element} */
  #cluster(item, {x, y, width, height}) {
    return svg(
        'g', {class: 'cluster', transform: `translate(${x - width / 2} ${y - height / 2})`},
        svg('rect', {width, height, rx: 7}),
        svg('rect', {class: 'handle', width, height: 15, rx: 7, click: () => this.#toggle(item)},
            svg('title', {}, `Close ${item.label}`)),
        svg('text', {x: 6, y: 11}, `▾ ${shortened(item.label, Math.floor(width / 7))}`));
  }

  /** @param {number} leastScale If that is too large, it shows where the graph begins. */
  #fit(leastScale) {
    const MARGIN = 12;
    const {x, y, width, height} = this.#scene.getBBox();
    const {clientWidth, clientHeight} = this.#element;
    const whole =
        Math.min(1, (clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height);
    const scale = Math.max(whole, leastScale);
    const [first] = this.drawing.frames.values();
    const middle = width * scale <= clientWidth || !first ? x + width / 2 : first.x;
    this.#camera = {scale, x: clientWidth / 2 - middle * scale, y: MARGIN - y * scale};
    this.#pan(0, 0);
  }

  /** @type {function(number, number=, number=)} The point `x`, `y` of the pane stays put. */
  #zoom(factor, x = this.#element.clientWidth / 2, y = this.#element.clientHeight / 2) {
    const camera = this.#camera;
    factor = Math.min(factor, 4 / camera.scale);
    camera.scale *= factor;
    this.#pan((x - camera.x) * (1 - factor), (y - camera.y) * (1 - factor));
  }

  /** @type {function(number, number)} */
  #pan(dx, dy) {
    const camera = this.#camera;
    this.#scene.setAttribute(
        'transform', `translate(${camera.x += dx} ${camera.y += dy}) scale(${camera.scale})`);
  }
}
