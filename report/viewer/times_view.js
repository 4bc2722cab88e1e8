// The table of the slowest ops, over all segments.

/**
 * @param {!Object} inspection
 * @param {!Viewer} viewer
 */
function showTimes({times, runs}, viewer) {
  const MOST_ROWS = 100;
  const total = sumOf(times, (time) => time.nanos);
  const row = (tag, attributes, cells) =>
      html('tr', attributes, ...cells.map((cell) => html(tag, {}, cell)));
  const rows = times.slice(0, MOST_ROWS).map((time) => {
    const name = sourcesText(time.sources) || time.type;
    const hint = `${name} (${time.type}), ${counted(Math.round(time.calls), 'call')}`;
    return row('td', {class: 'selectable', title: hint, click: () => viewer.selectTimed(time)}, [
      html('bdi', {dir: 'ltr'}, name), typeText(time).slice(0, 11),
      `${(100 * time.nanos / total).toFixed(1)}%`, timeText(time.nanos),
      rateText(time.flops, time.nanos), rateText(time.bytes, time.nanos)
    ]);
  });
  byId('times').replaceChildren(
      row('th', {}, ['op', 'type', 'share', 'time', 'GFLOP/s', 'GB/s']), ...rows);
  byId('times-caption').textContent = `medians over ${counted(runs, 'run')}`;
  byId('times-pane').hidden = times.length === 0;
}
