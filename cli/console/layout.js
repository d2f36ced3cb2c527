// Places a graph's nodes in columns, from left to right.

export const NODE = { width: 204, height: 88 };
const [COLUMN_GAP, ROW_GAP, MARGIN] = [128, 26, 14];
/** The room that an edge takes in a column that it only passes through. */
const LANE = 8;

/**
 * Returns `{width, height, boxes, edges}`. A box has its `node` and its corner `x` and `y`. An edge
 * has its `stream`, and the boxes and lanes that it goes `through`, the writer's first.
 */
export function layOut({ nodes, streams }) {
  const writers = new Map(streams.map(({ name, writer }) => [name, writer]));
  const boxes = new Map(
    nodes.map((node) => [node.name, { node, height: NODE.height, parents: [] }]),
  );
  const writerOf = (stream) => boxes.get(writers.get(stream));
  const columnOf = (box) => {
    box.column ??= Math.max(-1, ...box.node.inputs.map((stream) => columnOf(writerOf(stream)))) + 1;
    return box.column;
  };
  const columns = [];
  const add = (box, column) => {
    columns[column] ??= [];
    columns[column].push(box);
    box.x = MARGIN + column * (NODE.width + COLUMN_GAP);
    return box;
  };
  const edges = [];
  for (const box of boxes.values()) {
    add(box, columnOf(box));
    for (const stream of box.node.inputs) {
      const through = [writerOf(stream)];
      for (let column = columnOf(through[0]) + 1; column < box.column; column += 1) {
        through.push(add({ height: LANE, parents: [through.at(-1)] }, column));
      }
      box.parents.push(through.at(-1));
      edges.push({ stream, through: [...through, box] });
    }
  }
  columns.forEach(stack);
  const all = columns.flat();
  const top = all.reduce((least, box) => Math.min(least, box.y), 0);
  for (const box of all) box.y += MARGIN - top;
  return {
    width: 2 * MARGIN + columns.length * (NODE.width + COLUMN_GAP) - COLUMN_GAP,
    height: MARGIN + all.reduce((most, box) => Math.max(most, box.y + box.height), 0),
    boxes: [...boxes.values()],
    edges,
  };
}

export function middle(box) {
  return box.y + box.height / 2;
}

/** Puts each box as level with its parents as the others allow, which also avoids most crossings. */
function stack(column) {
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  const wanted = (box) => mean(box.parents.map(middle));
  column.sort((a, b) => wanted(a) - wanted(b));
  let free = Number.NEGATIVE_INFINITY;
  for (const box of column) {
    box.y = Math.max(free, wanted(box) - box.height / 2);
    free = box.y + box.height + ROW_GAP;
  }
  const drift = mean(column.map((box) => middle(box) - wanted(box)));
  for (const box of column) box.y -= drift;
}
