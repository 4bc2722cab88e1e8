// Makes elements. A string becomes a text node, so no name is ever read as markup.

/** @typedef {!Node|string} Child */

/** @type {function(string): !HTMLElement} */
const byId = (id) => document.getElementById(id);

/**
 * @param {!Element} element
 * @param {!Object<string, *>} attributes A function among them is a listener.
 * @param {!Array<!Child>} children
 * @return {!Element}
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') {
      element.addEventListener(name, value);
    } else {
      element.setAttribute(name, value);
    }
  }
  element.append(...children);
  return element;
}

/** @type {function(string, !Object<string, *>=, ...!Child): !Element} */
const html = (tag, attributes = {}, ...children) =>
    furnish(document.createElement(tag), attributes, children);

/** @type {function(string, !Object<string, *>=, ...!Child): !Element} */
const svg = (tag, attributes = {}, ...children) =>
    furnish(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/**
 * Gives a menu its choices, whose values are their indices, and hides it unless there are several.
 * @param {!HTMLSelectElement} menu
 * @param {!Array<string>} labels
 */
function offer(menu, labels) {
  menu.replaceChildren();
  labels.forEach((label, i) => menu.append(html('option', {value: i}, label)));
  menu.hidden = labels.length < 2;
}

/**
 * Reports each movement of a drag. The click that ends one is swallowed.
 * @param {!Element} element
 * @param {function(number, number)} move
 */
function onDrag(element, move) {
  let last = null;
  let dragged = false;
  element.addEventListener('pointerdown', (event) => [last, dragged] = [event, false]);
  element.addEventListener('pointermove', (event) => {
    if (last === null || event.buttons === 0) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!dragged && Math.hypot(dx, dy) < 4) return;
    element.setPointerCapture(event.pointerId);
    [last, dragged] = [event, true];
    move(dx, dy);
  });
  element.addEventListener('pointerup', () => last = null);
  element.addEventListener('click', (event) => dragged && event.stopImmediatePropagation(), true);
}
