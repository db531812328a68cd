// The treemap and its table, and what was done to a function. page.py makes the data.
// Names only ever become text nodes.
const { hasPolicy, programs, treatments, folders, texts } = JSON.parse(byId("explored").textContent);
const [KIND, SECTION, SOURCE, TEMPLATE, SYMBOL, FLASH] = [0, 1, 2, 3, 4, 5];
// The groups that a row is in, from the outermost. The last two are its names.
const VIEWS = [
  (row) => [...folders[row[SOURCE]], row[TEMPLATE], row[SYMBOL]],
  (row) => [row[KIND], row[SECTION], row[TEMPLATE], row[SYMBOL]],
  (row) => [row[TEMPLATE], row[SYMBOL]],
];
const MOST_ROWS = 300, MOST_TILES = 120;
// The group that was chosen at each level of the view.
let path = [];

function byId(id) { return document.getElementById(id); }
function chosen(id) { return byId(id).selectedIndex; }
function label(text) { return texts[text] || "(no source file is known: strings, tables, assembly)"; }
function counted(number) { return number.toLocaleString("en"); }

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function link(text, onclick) {
  return Object.assign(element("button", text), { className: "link", onclick });
}

function cell(value, text = counted(value)) {
  const made = element("td", text);
  made.dataset.value = value;
  return made;
}

function groupsHere() {
  const levelsOf = VIEWS[chosen("view")], amount = FLASH + chosen("memory");
  const wanted = byId("filter").value.toLowerCase(), groups = new Map();
  for (const side of ["before", "after"])
    for (const row of programs[chosen("program")][side]) {
      const levels = levelsOf(row);
      if (!row[amount] || path.some((text, level) => levels[level] !== text)) continue;
      if (wanted && !texts[row[SYMBOL]].toLowerCase().includes(wanted)) continue;
      const text = levels[path.length], isName = path.length >= levels.length - 2;
      if (!groups.has(text)) groups.set(text, { text, isName, before: 0, after: 0, count: 0 });
      const group = groups.get(text);
      group[side] += row[amount];
      group.count += side === "after";
      group.symbol = (group.symbol ?? row[SYMBOL]) === row[SYMBOL] ? row[SYMBOL] : -1;
    }
  return [...groups.values()].sort((a, b) => b.after - a.after);
}

function choose(group) {
  if (group.symbol >= 0 && group.isName) return explain(group.symbol);
  path.push(group.text);
  show();
}

// Squarified: a strip takes tiles for as long as that makes them squarer.
function* tiled(groups, x, y, width, height) {
  let left = groups.reduce((sum, group) => sum + group.after, 0);
  for (let first = 0; first < groups.length; ) {
    const side = Math.min(width, height), scale = (width * height) / left;
    let last = first, sum = 0;
    for (let best = Infinity; last < groups.length; sum += groups[last++].after) {
      const square = (((sum + groups[last].after) * scale) / side) ** 2;
      const worst = Math.max(square / (groups[last].after * scale), (groups[first].after * scale) / square);
      if (worst > best) break;
      best = worst;
    }
    const depth = (sum * scale) / side, isColumn = width >= height;
    let along = 0;
    for (const group of groups.slice(first, last)) {
      const length = (side * group.after) / sum;
      yield isColumn ? [group, x, y + along, depth, length] : [group, x + along, y, length, depth];
      along += length;
    }
    if (isColumn) (x += depth), (width -= depth);
    else (y += depth), (height -= depth);
    (left -= sum), (first = last);
  }
}

function drawTreemap(groups) {
  const map = byId("treemap"), { clientWidth: across, clientHeight: down } = map;
  const shown = groups.filter((group) => group.after), small = shown.splice(MOST_TILES);
  if (small.length) {
    shown.push({ rest: small.length, after: small.reduce((sum, group) => sum + group.after, 0) });
    shown.sort((a, b) => b.after - a.after);
  }
  map.replaceChildren(...[...tiled(shown, 0, 0, across, down)].map(([group, x, y, width, height], index) => {
    const name = group.rest ? `${counted(group.rest)} smaller ones` : label(group.text);
    const tile = element("div");
    if (width > 56 && height > 34) tile.append(element("b", counted(group.after)), element("span", name));
    tile.title = `${name}: ${counted(group.after)} bytes`;
    tile.onclick = group.rest ? null : () => choose(group);
    Object.assign(tile.style, {
      left: `${(100 * x) / across}%`, width: `${(100 * width) / across}%`,
      top: `${(100 * y) / down}%`, height: `${(100 * height) / down}%`,
      background: group.rest ? "#e4e7eb" : `hsl(${(205 + 47 * index) % 360} 55% 84%)`,
    });
    return tile;
  }));
}

function show() {
  const groups = groupsHere(), total = groups.reduce((sum, group) => sum + group.after, 0);
  const steps = ["All", ...path.map(label)].map((name, level) => link(name, () => { path.length = level; show(); }));
  byId("path").replaceChildren(...steps.flatMap((step) => [step, " / "]), element("b", `${counted(total)} bytes`));
  drawTreemap(groups);
  const table = byId("parts").querySelector("table"), headings = table.tHead.rows[0].cells;
  for (const heading of headings) heading.removeAttribute("aria-sort");
  table.tBodies[0].replaceChildren(...groups.slice(0, MOST_ROWS).map((group) => {
    const growth = group.after - group.before, share = (100 * group.after) / (total || 1);
    const change = Object.assign(cell(growth, (growth > 0 ? "+" : "") + counted(growth)), { className: growth > 0 ? "worse" : "" });
    const cells = [element("td", link(label(group.text), () => choose(group))), cell(group.after), cell(share, `${share.toFixed(1)}%`), cell(group.count), change];
    return element("tr", ...cells.slice(0, headings.length));
  }));
  byId("rest").textContent = groups.length > MOST_ROWS ? `These are the ${MOST_ROWS} largest of ${counted(groups.length)}. Type a name to find another.` : "";
}

function explain(symbol) {
  const facts = [];
  for (const program of programs) {
    const [before, after] = [program.before, program.after].map((rows) => rows.filter((row) => row[SYMBOL] === symbol));
    const bytes = (rows) => counted(rows.reduce((sum, row) => sum + Math.max(...row.slice(FLASH)), 0));
    const [row] = [...after, ...before], frame = program.frames[symbol];
    if (row) facts.push([`In ${program.name}, it ${hasPolicy ? `went from ${bytes(before)} to` : "has"} ${bytes(after)} bytes of ${texts[row[KIND]]}. ${texts[row[SOURCE]] && `It is from ${texts[row[SOURCE]]}.`}`]);
    if (frame) facts.push([`Its frame grew from ${frame[0]} to ${frame[1]} bytes.`]);
  }
  for (const [verb, other, times] of treatments[symbol] ?? [])
    facts.push([`It ${verb} `, treatments[other] ? link(texts[other], () => explain(other)) : element("code", texts[other]), times > 1 ? ` (${times} calls)` : ""]);
  if (!treatments[symbol] && hasPolicy) facts.push(["No inlining decision differs from LLVM's here, and no line of a tuning names it."]);
  byId("function").replaceChildren(element("h3", element("code", texts[symbol])), element("ul", ...facts.map((parts) => element("li", ...parts))));
  byId("function").scrollIntoView({ block: "center" });
}

for (const name of document.querySelectorAll("#changed code"))
  name.onclick = () => explain(texts.includes(name.textContent) ? texts.indexOf(name.textContent) : texts.push(name.textContent) - 1);
if (programs.length) {
  byId("program").append(...programs.map((program) => element("option", program.name)));
  const restart = () => { path = []; show(); };
  for (const id of ["program", "memory", "view"]) byId(id).onchange = restart;
  byId("filter").oninput = restart;
  show();
}
