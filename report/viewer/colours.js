// Colours the steps of a plan by device, by stream or by time.

const PALETTE = [
  '#a8cdf5', '#fbc99a', '#aee0b4', '#d5bdf2', '#f6b3bb', '#9fe0df', '#eddf8f', '#d8c3ad', '#f3bfe6',
  '#c5d79a'
];
const UNCOLOURED = '#ffffff';
const MIXED = '#e4e7ec';

/** @type {function(number): string} From pale yellow at 0 to red at 1. */
const heat = (share) => `hsl(${48 - 40 * share} 95% ${90 - 24 * share}%)`;

class Colouring {
  /**
   * @param {!Plan} plan
   * @param {string} mode
   */
  constructor(plan, mode) {
    this.byTime = mode === 'time';
    this.slowest = maxOf(plan.steps, (step) => step.nanos);
    // On the host, the nearest thing to a stream is the thread that ran the step.
    const streamOf = (step) => step.stream || (step.span && plan.lanes[step.span.lane]);
    this.keyOf = (node) => node.kernel && (mode === 'device' ? node.place : streamOf(node));
    const keys = [...new Set(plan.steps.map(this.keyOf))].filter(Boolean).sort();
    this.colours = new Map(keys.map((key, i) => [key, PALETTE[i % PALETTE.length]]));
  }

  /**
   * @param {!Array<!PlanNode>} nodes
   * @param {number=} slowest The time that is the reddest.
   * @return {string}
   */
  of(nodes, slowest = this.slowest) {
    if (this.byTime) {
      const nanos = sumOf(nodes, (node) => node.nanos);
      return nanos > 0 ? heat(nanos / slowest) : UNCOLOURED;
    }
    const keys = new Set(nodes.map(this.keyOf).filter(Boolean));
    return keys.size > 1 ? MIXED : this.colours.get([...keys][0]) ?? UNCOLOURED;
  }

  /** @type {function(number): !Array<!Array<string>>} Each label, with its colour. */
  legend(slowest) {
    if (!this.byTime) return [...this.colours];
    return [0.1, 0.5, 1].map((share) => [timeText(share * slowest), heat(share)]);
  }
}
