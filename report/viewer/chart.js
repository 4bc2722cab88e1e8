// Boxes over an axis of time, on a canvas. All charts show the same stretch of it.

/**
 * `top` and `bottom` are from 0 to 1. It shows the first of its labels that fits.
 * @typedef {{begin: number, end: number, top: number, bottom: number, node: !PlanNode,
 *     labels: !Array<string>, hint: string, faint: (boolean|undefined)}} Box
 */

/**
 * @typedef {{boxes: !Array<!Box>, rows: !Array<{label: string, y: number}>,
 *     arrows: !Array<{from: !Box, to: !Box, colour: string}>}} ChartContents
 */

class Chart {
  static #MARGINS = {left: 118, right: 12, top: 6, bottom: 20};

  /** @type {!ChartContents} */
  contents = {boxes: [], rows: [], arrows: []};

  /**
   * @param {!HTMLCanvasElement} canvas
   * @param {!Viewer} viewer
   */
  constructor(canvas, viewer) {
    Object.assign(this, {canvas, viewer});
    new ResizeObserver(() => this.paint()).observe(canvas);
    onDrag(canvas, (dx) => {
      const {begin, length} = viewer.period;
      viewer.showPeriod(begin - dx * length / this.#width, length);
    });
    canvas.addEventListener('wheel', (event) => {
      event.preventDefault();
      const {begin, length} = viewer.period;
      const share = (event.offsetX - Chart.#MARGINS.left) / this.#width;
      const wanted = length * Math.exp(event.deltaY / 300);
      viewer.showPeriod(
          begin + share * (length - wanted) + event.deltaX * length / this.#width, wanted);
    });
    canvas.addEventListener('dblclick', () => viewer.showPeriod(0, Infinity));
    canvas.addEventListener('click', (event) => viewer.select(this.#boxAt(event)?.node));
    canvas.addEventListener('pointermove', (event) => {
      const box = this.#boxAt(event);
      canvas.title = box?.hint ?? 'Scroll to zoom, drag to move, double-click to see all';
      canvas.style.cursor = box ? 'pointer' : 'grab';
    });
  }

  paint() {
    const {canvas, viewer: {colouring, selected, matches}} = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext('2d');
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = '11px system-ui, sans-serif';
    pen.textBaseline = 'middle';
    this.#paintAxes(pen);

    pen.rect(Chart.#MARGINS.left, 0, this.#width, canvas.clientHeight);
    pen.clip();
    pen.textAlign = 'left';
    const marked = [];
    for (const box of this.contents.boxes) {
      const rectangle = this.#rectangleOf(box);
      const [x, y, width, height] = rectangle;
      if (x > canvas.clientWidth || x + width < 0) continue;
      if (box.node === selected || matches.has(box.node)) marked.push(box);
      pen.globalAlpha = box.faint ? 0.45 : 1;
      // An outline would be all there is to see of a sliver.
      const isSliver = width < 3 || height < 3;
      pen.fillStyle = isSliver && colouring.byTime ? '#e0b469' : colouring.of([box.node]);
      pen.fillRect(...rectangle);
      if (isSliver) continue;
      pen.strokeStyle = '#1d243055';
      pen.strokeRect(...rectangle);
      const left = Math.max(x, Chart.#MARGINS.left) + 3;
      const label = height > 11 && width > 20 &&
          box.labels.find((text) => pen.measureText(text).width < x + width - left);
      pen.fillStyle = '#1d2430';
      if (label) pen.fillText(label, left, y + height / 2);
    }
    pen.globalAlpha = 1;
    for (const arrow of this.contents.arrows) this.#paintArrow(pen, arrow);
    pen.lineWidth = 2;
    for (const box of marked) {
      pen.strokeStyle = box.node === selected ? '#1560d4' : '#c026d3';
      pen.strokeRect(...this.#rectangleOf(box));
    }
  }

  get #width() {
    return this.canvas.clientWidth - Chart.#MARGINS.left - Chart.#MARGINS.right;
  }

  /** @type {function(number): number} */
  #x(time) {
    const {begin, length} = this.viewer.period;
    return Chart.#MARGINS.left + (time - begin) / length * this.#width;
  }

  /** @type {function(number): number} */
  #y(share) {
    const {top, bottom} = Chart.#MARGINS;
    return top + share * (this.canvas.clientHeight - top - bottom);
  }

  /** @type {function(!Box): !Array<number>} Its corner, width and height: a pixel or more. */
  #rectangleOf({begin, end, top, bottom}) {
    const [x, y] = [this.#x(begin), this.#y(top)];
    return [x, y, Math.max(1, this.#x(end) - x), Math.max(1, this.#y(bottom) - y)];
  }

  /** @type {function(!MouseEvent): (!Box|undefined)} */
  #boxAt({offsetX, offsetY}) {
    if (offsetX < Chart.#MARGINS.left) return undefined;
    return this.contents.boxes.findLast((box) => {
      const [x, y, width, height] = this.#rectangleOf(box);
      return offsetX >= x - 1 && offsetX <= x + width && offsetY >= y - 1 && offsetY <= y + height;
    });
  }

  /** @param {!CanvasRenderingContext2D} pen */
  #paintAxes(pen) {
    const {period: {begin, length}, plan: {timed}} = this.viewer;
    pen.fillStyle = '#667085';
    pen.textAlign = 'right';
    for (const {label, y} of this.contents.rows) {
      pen.fillText(label, Chart.#MARGINS.left - 6, this.#y(y), Chart.#MARGINS.left - 10);
    }
    const least = Math.max(1, length * 80 / Math.max(80, this.#width));
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    // Far along the axis, three digits would not tell one tick from the next.
    const first = Math.ceil(begin / step) * step;
    const origin = first > 100 * step ? first : 0;
    pen.textAlign = 'center';
    for (let time = first; time <= begin + length; time += step) {
      const text = !timed             ? String(time) :
          origin > 0 && time > origin ? `+${timeText(time - origin)}` :
                                        timeText(time);
      pen.fillStyle = '#e9ecf2';
      pen.fillRect(this.#x(time), this.#y(0), 1, this.#y(1) - this.#y(0) + 3);
      pen.fillStyle = '#667085';
      pen.fillText(text, this.#x(time), this.#y(1) + 11);
    }
  }

  /** @type {function(!CanvasRenderingContext2D, {from: !Box, to: !Box, colour: string})} */
  #paintArrow(pen, {from, to, colour}) {
    const middle = (box) => this.#y((box.top + box.bottom) / 2);
    const [x0, y0, x1, y1] = [this.#x(from.end), middle(from), this.#x(to.begin), middle(to)];
    const angle = Math.atan2(y1 - y0, x1 - x0);
    pen.strokeStyle = colour;
    pen.beginPath();
    for (const [x, y] of [
             [x0, y0],
             ...[-0.5, 0.5].map(
                 (turn) => [x1 - 6 * Math.cos(angle + turn), y1 - 6 * Math.sin(angle + turn)])]) {
      pen.moveTo(x, y);
      pen.lineTo(x1, y1);
    }
    pen.stroke();
  }
}
