// Amounts and names as they are shown.

/** @type {function(number, number, !Array<string>): string} */
function scaled(amount, step, units) {
  let unit = 0;
  for (; amount >= step && unit + 1 < units.length; ++unit) amount /= step;
  return `${Number(amount.toPrecision(amount < 1000 ? 3 : 4))} ${units[unit]}`;
}

/** @type {function(number): string} */
const timeText = (nanos) => scaled(nanos, 1000, ['ns', 'µs', 'ms', 's']);

/** @type {function(number): string} */
const bytesText = (bytes) => scaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB']);

/** @type {function(number, number): string} Billions a second. */
const rateText = (amount, nanos) =>
    amount > 0 && nanos > 0 ? String(Number((amount / nanos).toPrecision(3))) : '–';

/** @type {function(number, string): string} */
const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** @type {function(string, number): string} The end of a name says the most. */
const shortened = (text, most) => text.length <= most ? text : `…${text.slice(1 - most)}`;

/** @type {function({type: string}): string} */
const typeText = ({type}) => type.replace(/^plait\./, '');

/** @type {function(!Array<{name: string}>): string} */
const sourcesText = (sources) =>
    sources.length > 1 ? `${sources[0].name} + ${sources.length - 1}` : sources[0]?.name ?? '';

/** @type {function(!Array<T>, function(T): number): number} @template T */
const sumOf = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);

/** @type {function(!Array<T>, function(T): number): number} @template T */
const maxOf = (items, amount) => items.reduce((most, item) => Math.max(most, amount(item)), 0);
