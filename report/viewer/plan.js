// A `PlanView` of report/inspection.h, with its indices turned into links.

/**
 * A step, an input or a result. A step also has the fields of `PlanView::Step`.
 * @typedef {{role: string, name: string, type: string, nanos: number, sources: !Array<!Object>,
 *     inputs: !Array<!Object>, outputs: !Array<!Object>, span: ?Object, critical: boolean}}
 * PlanNode
 */

/** @typedef {{from: !PlanNode, to: !PlanNode, kind: string}} PlanEdge */

class Plan {
  /** @param {!Object} view */
  constructor(view) {
    this.view = view;
    this.timed = view.spans.length > 0;
    const values = view.values.map((value) => ({...value, writer: null, readers: [], states: []}));
    const end = (role, name, value) =>
        ({role, name, type: value.type, nanos: 0, sources: [], inputs: [], outputs: []});

    /** @type {!Array<!PlanNode>} */
    this.inputs = values.filter((value) => value.kind === 'input')
                      .map((value) => ({...end('input', value.label, value), outputs: [value]}));
    /** @type {!Array<!PlanNode>} */
    this.steps = view.steps.map((step) => {
      const sources = step.sources.map((i) => view.sources[i]);
      const outputs = step.outputs.map((i) => values[i]);
      const inputs = step.inputs.map((i) => values[i]);
      const name = sourcesText(sources) || outputs[0].label;
      return {...step, ...view.strands[step.strand], role: 'step', name, sources, inputs, outputs};
    });
    /** @type {!Array<!PlanNode>} */
    this.results = [];
    for (const {name, value: index, is_state} of view.results) {
      const value = values[index];
      if (is_state) value.states.push(name);
      if (!is_state) this.results.push({...end('result', name, value), inputs: [value]});
    }
    this.nodes = [...this.inputs, ...this.steps, ...this.results];

    /** @type {!Array<!PlanEdge>} */
    this.waits =
        view.waits.map(({from, to, kind}) => ({from: this.steps[from], to: this.steps[to], kind}));
    /** @type {!Array<!PlanEdge>} */
    this.edges = this.waits.filter((wait) => wait.kind !== 'order');
    for (const node of this.nodes) {
      for (const value of new Set(node.inputs)) {
        value.readers.push(node);
        const kind = value.kind === 'dummy' ? 'after' : 'data';
        if (value.writer) this.edges.push({from: value.writer, to: node, kind});
      }
      for (const value of node.outputs) value.writer = node;
    }

    this.criticalPath = view.critical_path.map((i) => this.steps[i]);
    for (const step of this.criticalPath) step.critical = true;
    this.#placeInTime();
  }

  /** If nothing was timed, each kernel takes one unit, in the order of the plan. */
  #placeInTime() {
    const laneOf = (step) => step.stream || 'host';
    const kernels = this.steps.filter((step) => step.kernel);
    this.lanes = this.timed ? this.view.lanes : [...new Set(kernels.map(laneOf))];
    this.spans = this.timed ?
        this.view.spans.map((span) => ({...span, step: this.steps[span.step]})) :
        kernels.map((step, begin) => {
          const lane = this.lanes.indexOf(laneOf(step));
          return {step, lane, is_main: true, begin, end: begin + 1};
        });
    for (const span of this.spans) {
      if (span.is_main || !span.step.span) span.step.span = span;
    }
    this.duration = maxOf(this.spans, (span) => span.end);
  }
}
