// Draws the report in #report. A model may have many thousands of layers, so each view draws only what is in sight.
// The report's strings reach the page as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const columns = report.columns;
// JSON has no NaN or infinity, so those come as {"number": "NaN"}.
const rows = report.rows.map((row, index) => ({
  ...row,
  index,
  cells: columns.map((_, at) => (row.cells[at]?.number ? Number(row.cells[at].number) : (row.cells[at] ?? null))),
  outputs: [],
}));
for (const row of rows) for (const input of row.inputs) rows[input].outputs.push(row.index);
const layers = rows.filter((row) => !row.tableOnly);
const findings = rows.filter((row) => row.alert);
const state = { measure: -1, scale: null, chosen: null };

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) element.append(child);
  return element;
}
const html = (tag, attributes = {}, children = []) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, children = []) =>
  filled(document.createElementNS(byId("plot").namespaceURI, tag), attributes, children);
const refill = (element, children) => element.replaceChildren(filled(new DocumentFragment(), {}, children));
const fact = (label, value) => html("div", {}, [html("dt", {}, [label]), html("dd", {}, value)]);

const isNumber = (cell) => typeof cell === "number";
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
/** Layers' names mostly differ at the end. */
const tail = (text, length) => (text.length > length ? "\u2026" + text.slice(1 - length) : text);
const measured = (row) => (isNumber(row.cells[state.measure]) ? row.cells[state.measure] : null);

function show(cell) {
  if (!isNumber(cell)) return cell ?? "";
  if (!Number.isFinite(cell)) return String(cell).replace("Infinity", "\u221e");
  const size = Math.abs(cell);
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) return cell.toExponential(2).replace(".00e", "e");
  return size >= 100 || Number.isInteger(cell) ? cell.toFixed(0) : String(Number(cell.toPrecision(3)));
}

function rowAt(event) {
  const target = event.target.closest("[data-row]");
  return target ? rows[target.dataset.row] : null;
}

// ---- From figures to heights and colours

const RAMP = [[255, 247, 214], [254, 204, 110], [249, 134, 62], [216, 42, 39], [128, 0, 38]];
const MOST_DECADES = 12;

function makeScale(column, values, logarithmic) {
  const usable = [...values, column.limit].filter((value) => Number.isFinite(value) && (!logarithmic || value > 0));
  let low, high, step;
  if (logarithmic) {
    high = usable.length ? Math.ceil(Math.log10(most(usable))) : 0;
    low = clamp(usable.length ? Math.ceil(Math.log10(least(usable))) - 1 : -1, high - MOST_DECADES, high - 1);
    step = Math.ceil((high - low) / 5);
  } else {
    [low, high] = [Math.min(0, least(usable)), Math.max(0, most(usable))];
    if (high === low) high = low + 1;
    const rough = high / 5 - low / 5;
    const unit = 10 ** Math.floor(Math.log10(rough));
    step = unit * ([1, 2, 5].find((factor) => unit * factor >= rough) ?? 10);
  }
  const value = (place) => (logarithmic ? 10 ** place : place);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high && ticks.length < 10; ++i) ticks.push(value(i * step));
  const height = (figure) => {
    if (Number.isNaN(figure)) return 1;
    const place = !logarithmic ? figure : figure > 0 ? Math.log10(figure) : low;
    return clamp((place - low) / (high - low), 0, 1);
  };
  const lowerIsWorse = column.worse === "lower";
  return {
    ticks,
    height,
    badness: (figure) => (Number.isNaN(figure) ? 1 : lowerIsWorse ? 1 - height(figure) : height(figure)),
    ends: lowerIsWorse ? [value(high), value(low)] : [value(low), value(high)],
  };
}

function colours(row) {
  const figure = measured(row);
  if (figure === null) return { fill: "#e6e9ee", ink: "#1c2330" };
  if (Number.isNaN(figure)) return { fill: "#6a1b9a", ink: "#fff" };
  const badness = state.scale.badness(figure);
  const place = badness * (RAMP.length - 1);
  const below = Math.min(Math.floor(place), RAMP.length - 2);
  const mixed = RAMP[below].map((part, i) => Math.round(part + (RAMP[below + 1][i] - part) * (place - below)));
  return { fill: `rgb(${mixed})`, ink: badness > 0.62 ? "#fff" : "#1c2330" };
}

function worstOf(some) {
  const badness = (row) => (measured(row) === null ? -1 : state.scale.badness(measured(row)));
  return some.reduce((worst, row) => (badness(row) > badness(worst) ? row : worst), some[0]);
}

const tooltip = (row) => svg("title", {}, [[row.name, row.op, show(measured(row)), row.alert].filter(Boolean).join("\n")]);

// ---- The plot

function drawPlot() {
  const plot = byId("plot");
  plot.toggleAttribute("hidden", !state.scale);
  if (!state.scale) return;
  const [left, right, top, bottom] = [56, plot.clientWidth - 12, 12, plot.clientHeight - 20];
  const y = (figure) => bottom - state.scale.height(figure) * (bottom - top);
  const across = (figure, kind) => svg("line", { class: kind, x1: left, x2: right, y1: y(figure), y2: y(figure) });
  const label = (text, x, at, anchor) => svg("text", { x, y: at, "text-anchor": anchor }, [text]);
  const parts = state.scale.ticks.flatMap((tick) => [across(tick, "grid"), label(show(tick), left - 6, y(tick) + 3, "end")]);

  // Where there are more layers than room, a bar shows the worst of several, so that no peak is lost.
  const perBar = Math.max(1, Math.ceil((layers.length * 3) / Math.max(1, right - left)));
  const width = Math.max(1, Math.min(48, (right - left) / Math.ceil(layers.length / perBar)));
  for (let first = 0; first < layers.length; first += perBar) {
    const some = layers.slice(first, first + perBar);
    const worst = worstOf(some);
    const finding = some.find((row) => row.alert);
    const x = left + (first / perBar) * width;
    const whole = { x, y: top, width, height: bottom - top };
    const bar = [tooltip(finding ?? worst), svg("rect", some.includes(state.chosen) ? { ...whole, class: "chosen" } : { ...whole, fill: "transparent" })];
    if (measured(worst) !== null) {
      const peak = Math.min(y(measured(worst)), bottom - 1);
      bar.push(svg("rect", { class: "bar", x, y: peak, width: width * 0.85, height: bottom - peak, fill: colours(worst).fill }));
    }
    if (finding) bar.push(svg("path", { class: "finding", d: `M${x + width / 2 - 4},3h8l-4,7z` }));
    parts.push(svg("g", { "data-row": (finding ?? worst).index }, bar));
  }

  const { title, limit } = columns[state.measure];
  if (Number.isFinite(limit)) parts.push(across(limit, "limit"), label(`limit ${show(limit)}`, right, y(limit) - 3, "end"));
  const grouping = perBar > 1 ? `; each bar is the worst of ${perBar}` : "";
  parts.push(label(`${title} of ${layers.length} layers, in the order in which they run${grouping}`, left, bottom + 14, "start"));
  refill(plot, parts);
}

// ---- The graph

const NODE = { width: 176, height: 34, across: 196, down: 52, margin: 60 };
const graph = { ranks: [], edges: [], width: 0, zoom: 1 };

/** Puts each layer below those that feed it. */
function rankLayers() {
  for (const row of layers) {
    row.sources = row.inputs.map((input) => rows[input]).filter((input) => !input.tableOnly && input.index < row.index);
    row.rank = Math.max(-1, most(row.sources.map((source) => source.rank))) + 1;
    for (const source of row.sources) graph.edges.push({ from: source, to: row });
  }
  layers.forEach((row, position) => {
    if (row.sources.length > 0) return;
    const readers = row.outputs.map((output) => rows[output]).filter((reader) => reader.sources?.includes(row));
    if (readers.length > 0) row.rank = least(readers.map((reader) => reader.rank)) - 1;
    else if (graph.edges.length === 0) row.rank = position;
  });
  for (const row of layers) (graph.ranks[row.rank] ??= []).push(row);
}

/** Puts each layer under the middle of its sources; those that then overlap spread out around their own middle. */
function placeLayers() {
  let middle = 0;
  graph.ranks.forEach((rank) => {
    for (const row of rank) {
      row.x = row.sources.length ? row.sources.reduce((sum, source) => sum + source.x, 0) / row.sources.length : middle;
    }
    rank.sort((a, b) => a.x - b.x);
    const clusters = [];
    const start = (cluster) => cluster.sum / cluster.count - ((cluster.count - 1) * NODE.across) / 2;
    for (const row of rank) {
      let cluster = { sum: row.x, count: 1 };
      while (clusters.length && start(clusters.at(-1)) + clusters.at(-1).count * NODE.across > start(cluster)) {
        const before = clusters.pop();
        cluster = { sum: before.sum + cluster.sum, count: before.count + cluster.count };
      }
      clusters.push(cluster);
    }
    let next = 0;
    for (const cluster of clusters) for (let i = 0; i < cluster.count; ++i) rank[next++].x = start(cluster) + i * NODE.across;
    middle = (rank[0].x + rank.at(-1).x) / 2;
  });
  const shift = NODE.margin + NODE.width / 2 - least(layers.map((row) => row.x));
  for (const row of layers) [row.x, row.y] = [row.x + shift, row.rank * NODE.down + 14];
  graph.width = Math.max(0, most(layers.map((row) => row.x))) + NODE.width / 2 + NODE.margin;
}

/** An edge that skips ranks runs down a free column, or else round the right of the layers in its way. */
function pathOf({ from, to }) {
  const [top, bottom] = [from.y + NODE.height, to.y];
  const gap = NODE.down - NODE.height;
  const bend = (x0, y0, x1) => `C${x0},${y0 + gap * 0.7} ${x1},${y0 + gap * 0.3} ${x1},${y0 + gap}`;
  if (to.rank - from.rank === 1) return `M${from.x},${top}${bend(from.x, top, to.x)}`;
  const MOST_RANKS_AVOIDED = 200;
  const between = graph.ranks.slice(from.rank + 1, Math.min(to.rank, from.rank + MOST_RANKS_AVOIDED)).flat();
  const isFree = (x) => between.every((row) => Math.abs(row.x - x) > NODE.width / 2 + 4);
  const beside = NODE.width / 2 + Math.min(NODE.margin - 4, 6 * Math.log2(to.rank - from.rank));
  const x = [from.x, to.x, Math.max(from.x, to.x) + beside].find(isFree) ?? most(between.map((row) => row.x)) + beside;
  return `M${from.x},${top}${bend(from.x, top, x)}V${bottom - gap}${bend(x, bottom - gap, to.x)}`;
}

function nodeOf(row) {
  const { fill, ink } = colours(row);
  const parts = [tooltip(row), svg("rect", { width: NODE.width, height: NODE.height, rx: 4, fill })];
  if (row === state.chosen) {
    parts.push(svg("rect", { class: "halo", x: -4, y: -4, width: NODE.width + 8, height: NODE.height + 8, rx: 7 }));
  }
  if (graph.zoom > 0.4) {
    parts.push(
      svg("text", { x: 6, y: 14, fill: ink, "font-weight": 600 }, [tail(row.op, 15)]),
      svg("text", { x: NODE.width - 6, y: 14, fill: ink, "text-anchor": "end" }, [show(measured(row))]),
      svg("text", { x: 6, y: 28, fill: ink }, [tail(row.name, 25)]),
    );
  }
  const transform = `translate(${row.x - NODE.width / 2},${row.y})`;
  return svg("g", { class: row.alert ? "node finding" : "node", transform, "data-row": row.index }, parts);
}

function sizeGraph() {
  const height = graph.ranks.length * NODE.down + 14;
  filled(byId("graph"), { width: graph.width * graph.zoom, height: height * graph.zoom }, []);
}

function drawGraph() {
  const MOST_EDGES = 2000;
  const view = byId("graph-view");
  const first = Math.max(0, Math.floor(view.scrollTop / graph.zoom / NODE.down) - 4);
  const last = Math.ceil((view.scrollTop + view.clientHeight) / graph.zoom / NODE.down) + 4;
  const left = view.scrollLeft / graph.zoom - 2 * NODE.across;
  const right = (view.scrollLeft + view.clientWidth) / graph.zoom + 2 * NODE.across;
  const isInSight = (row) => row.rank >= first && row.rank <= last && row.x >= left && row.x <= right;
  const crossing = graph.edges.filter(({ from, to }) => from.rank <= last && to.rank >= first);
  const edges = crossing.length <= MOST_EDGES ? crossing : crossing.filter(({ from, to }) => isInSight(from) && isInSight(to));
  const paths = edges.map((edge) => {
    const isChosen = edge.from === state.chosen || edge.to === state.chosen;
    return svg("path", { class: isChosen ? "edge chosen" : "edge", d: (edge.path ??= pathOf(edge)) });
  });
  const nodes = graph.ranks.slice(first, last + 1).flat().filter(isInSight).map(nodeOf);
  refill(byId("graph"), [svg("g", { transform: `scale(${graph.zoom})` }, paths.concat(nodes))]);
}

function centreGraph(x, y) {
  const view = byId("graph-view");
  view.scrollTo(x * graph.zoom - view.clientWidth / 2, y * graph.zoom - view.clientHeight / 2);
}

function zoomGraph(factor) {
  const view = byId("graph-view");
  const x = Math.min(graph.width / 2 + view.scrollLeft / graph.zoom, (view.scrollLeft + view.clientWidth / 2) / graph.zoom);
  const y = (view.scrollTop + view.clientHeight / 2) / graph.zoom;
  graph.zoom = clamp(graph.zoom * factor, 0.08, 2);
  sizeGraph();
  centreGraph(x, y);
  drawGraph();
}

// ---- The table

const ROW_HEIGHT = 24;
const ROWS_DRAWN = 300;
const fields = [
  { title: "#", numeric: true, of: (row) => row.index + 1 },
  { title: "Layer", of: (row) => row.name },
  { title: "Operator", of: (row) => row.op },
  ...columns.map((column, at) => ({
    ...column,
    at,
    numeric: rows.some((row) => isNumber(row.cells[at])),
    of: (row) => row.cells[at],
  })),
  { title: "Finding", of: (row) => row.alert },
].filter((field) => rows.some((row) => (field.of(row) ?? "") !== ""));
const table = { rows, first: 0, sortedBy: null, descending: false };

/** Empty cells come last in either direction, and NaN counts as the worst number. */
function comparison(field, descending) {
  const collator = new Intl.Collator(undefined, { numeric: true });
  const kind = (cell) => (isNumber(cell) ? 0 : cell ? 1 : 2);
  const number = (cell) => (!Number.isNaN(cell) ? cell : field.worse === "lower" ? -Infinity : Infinity);
  return (one, other) => {
    const [a, b] = [field.of(one), field.of(other)];
    if (kind(a) !== kind(b) || kind(a) === 2) return kind(a) - kind(b);
    const order = isNumber(a) ? (number(a) > number(b)) - (number(a) < number(b)) : collator.compare(a, b);
    return descending ? -order : order;
  };
}

function arrangeTable() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (row) => [row.name, row.op, row.alert, ...row.cells.filter((cell) => !isNumber(cell))].join(" ").toLowerCase();
  table.rows = rows.filter((row) => words.every((word) => (row.text ??= textOf(row)).includes(word)));
  if (table.sortedBy) table.rows.sort(comparison(table.sortedBy, table.descending));
  byId("count").textContent = `${words.length ? `${table.rows.length} of ` : ""}${rows.length} rows`;
  for (const field of fields) {
    field.heading.setAttribute("aria-sort", field !== table.sortedBy ? "none" : table.descending ? "descending" : "ascending");
  }
  drawTable(0);
  byId("table-view").scrollTop = 0;
}

function sortTable(field) {
  const worstIsLargest = field.numeric && field.at !== undefined && field.worse !== "lower";
  table.descending = field === table.sortedBy ? !table.descending : worstIsLargest;
  table.sortedBy = field;
  arrangeTable();
}

function cellOf(row, field) {
  const text = show(field.of(row));
  const cell = html("td", field.numeric ? { class: "number" } : { title: text }, [field === fields[1] ? tail(text, 36) : text]);
  if (field.at === state.measure && measured(row) !== null) {
    const { fill, ink } = colours(row);
    Object.assign(cell.style, { background: fill, color: ink });
  }
  return cell;
}

/** Draws the rows around position `middle`, between spacers that stand for the others. */
function drawTable(middle = table.first + ROWS_DRAWN / 2) {
  table.first = clamp(Math.round(middle - ROWS_DRAWN / 2), 0, Math.max(0, table.rows.length - ROWS_DRAWN));
  const some = table.rows.slice(table.first, table.first + ROWS_DRAWN);
  const spacer = (count) => (count > 0 ? [html("tr", { style: `height: ${count * ROW_HEIGHT}px` })] : []);
  const lines = some.map((row) => {
    const line = html("tr", { "data-row": row.index }, fields.map((field) => cellOf(row, field)));
    line.className = [row === state.chosen && "chosen", row.alert && "finding", row.tableOnly && "quiet"].filter(Boolean).join(" ");
    return line;
  });
  refill(byId("rows"), [...spacer(table.first), ...lines, ...spacer(table.rows.length - table.first - some.length)]);
}

function followTableScroll() {
  const view = byId("table-view");
  const [first, last] = [view.scrollTop / ROW_HEIGHT, (view.scrollTop + view.clientHeight) / ROW_HEIGHT];
  const isDrawn = first >= table.first && Math.min(last, table.rows.length) <= table.first + ROWS_DRAWN;
  if (!isDrawn) drawTable((first + last) / 2);
}

function revealInTable(row) {
  const view = byId("table-view");
  const position = table.rows.indexOf(row);
  if (position < 0) return drawTable();
  drawTable(position);
  const top = position * ROW_HEIGHT - view.scrollTop;
  if (top < 0 || top > view.clientHeight - 2 * ROW_HEIGHT) view.scrollTop = position * ROW_HEIGHT - view.clientHeight / 2;
}

// ---- The chosen layer

function drawDetails() {
  const MOST_LINKS = 40;
  const row = state.chosen;
  const link = (index) => html("a", { href: "#", "data-row": index }, [rows[index].name]);
  const links = (label, indices) => {
    const more = indices.length > MOST_LINKS ? [`and ${indices.length - MOST_LINKS} more`] : [];
    return indices.length ? [fact(label, [...indices.slice(0, MOST_LINKS).map(link), ...more])] : [];
  };
  const figures = columns.flatMap((column, at) => (show(row.cells[at]) ? [fact(column.title, [show(row.cells[at])])] : []));
  refill(byId("details"), [
    html("h2", {}, [row.op ? `${row.name} (${row.op})` : row.name]),
    html("p", { class: "alert" }, [row.alert]),
    html("dl", {}, [...figures, ...links("Fed by", row.inputs), ...links("Feeds", row.outputs)]),
  ]);
}

function choose(row, { moveGraph = true } = {}) {
  if (!row) return;
  state.chosen = row;
  if (moveGraph && !row.tableOnly) centreGraph(row.x, row.y);
  drawDetails();
  drawPlot();
  drawGraph();
  revealInTable(row);
}

function setMeasure(at, logarithmic = columns[at].logarithmic) {
  state.measure = at;
  state.scale = makeScale(columns[at], layers.map(measured), logarithmic);
  byId("logarithmic").checked = logarithmic;
  [byId("legend-best").textContent, byId("legend-worst").textContent] = state.scale.ends.map(show);
  drawPlot();
  drawGraph();
  drawTable();
}

// ---- Start

function listen() {
  const on = (id, type, action, options) => byId(id).addEventListener(type, action, options);
  on("measure", "change", () => setMeasure(Number(byId("measure").value)));
  on("logarithmic", "change", () => setMeasure(state.measure, byId("logarithmic").checked));
  on("next-finding", "click", () => choose(findings.find((row) => row.index > state.chosen.index) ?? findings[0]));
  on("search", "input", arrangeTable);
  for (const id of ["plot", "rows", "details"]) {
    on(id, "click", (event) => {
      event.preventDefault();
      choose(rowAt(event));
    });
  }
  on("table-view", "scroll", followTableScroll);
  on("table-view", "keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    choose(table.rows[table.rows.indexOf(state.chosen) + step]);
  });
  on("graph", "click", (event) => choose(rowAt(event), { moveGraph: false }));
  on("graph-view", "scroll", drawGraph);
  on("graph-view", "pointermove", (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse") byId("graph-view").scrollBy(-event.movementX, -event.movementY);
  });
  const zoomByWheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomGraph(event.deltaY < 0 ? 1.15 : 1 / 1.15);
  };
  on("graph-view", "wheel", zoomByWheel, { passive: false });
  on("zoom-in", "click", () => zoomGraph(1.5));
  on("zoom-out", "click", () => zoomGraph(1 / 1.5));
  window.addEventListener("resize", () => {
    drawPlot();
    drawGraph();
  });
}

function start() {
  document.title = byId("title").textContent = report.title;
  byId("summary").textContent = report.summary;
  refill(byId("facts"), report.facts.map(([label, value]) => fact(label, [value])));
  byId("legend-ramp").style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
  byId("next-finding").textContent = `Next finding (${findings.length})`;
  byId("next-finding").hidden = findings.length === 0;

  const measures = fields.filter((field) => field.numeric && field.worse && field.worse !== "neither");
  refill(byId("measure"), measures.map((field) => html("option", { value: field.at }, [field.title])));
  for (const control of [byId("measure").parentNode, byId("logarithmic").parentNode, byId("legend")]) {
    control.hidden = measures.length === 0;
  }
  for (const field of fields) {
    field.heading = html("th", { scope: "col", tabindex: 0, class: field.numeric ? "number" : "" }, [field.title]);
    field.heading.addEventListener("click", () => sortTable(field));
    field.heading.addEventListener("keydown", (event) => event.key === "Enter" && sortTable(field));
  }
  refill(byId("headings"), fields.map((field) => field.heading));

  rankLayers();
  placeLayers();
  graph.zoom = clamp((byId("graph-view").clientWidth - 20) / graph.width, 0.75, 1);
  sizeGraph();
  if (measures.length > 0) setMeasure(measures[0].at);
  else drawPlot();
  arrangeTable();
  choose(findings[0] ?? worstOf(layers) ?? rows[0]);
  listen();
}

start();
