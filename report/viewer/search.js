// Finds nodes by their names, types and locations, and by those of all that was fused into them.

/**
 * @type {function(!Array<!Plan>, string): !Array<!PlanNode>} Those that have every word, with one
 *     of that very name first.
 */
function search(plans, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return [];
  const textOf = (node) => node.searched ??= [
    node.name, node.type, ...node.sources.flatMap(Object.values),
    ...node.outputs.map((value) => value.label),
    ...node.inputs.filter((value) => !value.writer).map((value) => value.label)
  ].join('\n').toLowerCase();
  const isExact = (node) => node.sources.some(({name}) => name === query.trim());
  return plans.flatMap((plan) => plan.nodes)
      .filter((node) => words.every((word) => textOf(node).includes(word)))
      .sort((a, b) => isExact(b) - isExact(a));
}
