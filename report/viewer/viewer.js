// What the views share: the plan, the selection, the colouring and the period that is shown.

class Viewer {
  /** @type {?PlanNode} */
  selected = null;
  /** @type {!Set<!PlanNode>} */
  matches = new Set();

  /** @param {!Object} inspection As report/inspection.h has it. */
  constructor(inspection) {
    document.title = inspection.title;
    byId('title').textContent = shortened(inspection.title, 60);
    showTimes(inspection, this);
    /** @type {!Array<!Plan>} */
    this.plans = inspection.plans.map((view) => new Plan(view));
    if (this.plans.length === 0) {
      byId('summary').textContent = 'has no plan to draw: each of its ops runs between plans';
      return;
    }
    this.graph = new GraphView(this);
    this.timeline = new Chart(byId('timeline'), this);
    this.arena = new Chart(byId('arena'), this);

    const nanosOf = (plan) => sumOf(plan.steps, (step) => step.nanos);
    offer(
        byId('plan'),
        this.plans.map(
            (plan) => [plan.view.name, counted(plan.steps.length, 'op'),
                       plan.timed && `${timeText(nanosOf(plan))} a call`]
                          .filter(Boolean)
                          .join(', ')));
    if (inspection.runs === 0) byId('colouring').options[0].remove();
    byId('plan').onchange = () => this.#showPlan(this.plans[byId('plan').value]);
    byId('grouping').onchange = () => this.graph.reset();
    byId('colouring').onchange = () => this.#recolour();
    byId('arena-choice').onchange = () => this.#showArena();
    byId('search').oninput = () => this.#search();
    byId('search').onkeydown = (event) => event.key === 'Enter' && this.#nextMatch();
    this.#showPlan(this.plans.reduce((a, b) => b.steps.length > a.steps.length ? b : a));
  }

  /** @param {?PlanNode|undefined} node Of any plan. */
  select(node) {
    if (!node) return;
    const plan = this.plans.find((each) => each.nodes.includes(node));
    if (plan !== this.plan) this.#showPlan(plan);
    this.selected = node;
    this.graph.reveal(node);
    const {begin, length} = this.period;
    if (node.span && (node.span.end < begin || node.span.begin > begin + length)) {
      this.showPeriod(node.span.begin - length / 2, length);
    }
    this.#say(detailsOf(this, node));
    this.#paint();
  }

  /** @param {!Object} time An `OpTime`, whose step is selected if some plan here has it. */
  selectTimed(time) {
    const sameOp = (step) => step.type === time.type && step.outputs[0].type === time.result &&
        sourcesText(step.sources) === sourcesText(time.sources);
    const distance = (step) => Math.abs(step.nanos - time.nanos / time.calls);
    const steps = this.plans.flatMap((plan) => plan.steps.filter(sameOp));
    this.select(steps.sort((a, b) => distance(a) - distance(b))[0]);
  }

  /** @type {function(number, number)} As far as the run reaches. */
  showPeriod(begin, length) {
    const whole = Math.max(this.plan.duration, 1);
    length = Math.min(Math.max(length, this.plan.timed ? 100 : 4), whole);
    this.period = {begin: Math.min(Math.max(begin, 0), whole - length), length};
    this.timeline.paint();
    this.arena.paint();
  }

  /** @param {!Plan} plan */
  #showPlan(plan) {
    Object.assign(
        this, {plan, selected: null, period: {begin: 0, length: Math.max(plan.duration, 1)}});
    this.colouring = new Colouring(plan, byId('colouring').value);
    byId('plan').value = this.plans.indexOf(plan);
    byId('summary').textContent = [
      counted(plan.steps.length, 'op'),
      counted(plan.steps.filter((step) => step.kernel).length, 'kernel'),
      counted(plan.view.strands.length, 'strand')
    ].join(', ');
    byId('timeline-caption').textContent = timelineCaption(plan);
    byId('arena-caption').textContent = arenaCaption(plan);
    const {arenas} = plan.view;
    offer(byId('arena-choice'), arenas.map(({name, bytes}) => `${name}, ${bytesText(bytes)}`));
    const largest = maxOf(arenas, (arena) => arena.bytes);
    byId('arena-choice').value = arenas.findIndex((arena) => arena.bytes === largest);
    this.#say([html('p', {}, faint('Click an op for its details, or a group to open it.'))]);
    this.graph.reset();
    this.timeline.contents = timelineOf(plan);
    this.timeline.paint();
    this.#showArena();
  }

  #showArena() {
    this.arena.contents = mapOf(this.plan, this.plan.view.arenas[byId('arena-choice').value]);
    this.arena.paint();
  }

  #recolour() {
    this.colouring = new Colouring(this.plan, byId('colouring').value);
    this.#paint();
  }

  #search() {
    const nodes = search(this.plans, byId('search').value);
    this.matches = new Set(nodes);
    this.#say(byId('search').value ? matchesOf(this, nodes) : []);
    this.#paint();
  }

  #nextMatch() {
    const nodes = [...this.matches];
    this.select(nodes[(nodes.indexOf(this.selected) + 1) % nodes.length]);
  }

  /** @param {!Array<!Element>} contents */
  #say(contents) {
    byId('details').replaceChildren(...contents);
    byId('details').scrollTop = 0;
  }

  #paint() {
    for (const view of [this.graph, this.timeline, this.arena]) view.paint();
  }
}

new Viewer(JSON.parse(byId('inspection').textContent));
