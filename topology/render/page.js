"use strict";
// Draws the data that page.py embeds. Names only ever become text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const SVG_TAGS = new Set(["svg", "g", "rect", "path", "text", "title"]);
const DEVICE_WIDTH = 74;
const ROW_HEIGHT = 54;
const TIER_HEIGHT = 56;
const cells = new Map(); // each host's button
let open = null; // the host that is drawn
let picked = []; // up to two ends, each {host, id}

/** Makes an element, as the last child of `parent`. */
function add(parent, tag, attributes = {}, text = null) {
  const made = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== null) made.textContent = text;
  return parent.appendChild(made);
}

/** Replaces what an element holds with an empty drawing. */
function canvas(id, width, height) {
  $(id).replaceChildren();
  const style = `width:100%;min-width:${0.7 * width}px;max-width:${1.2 * width}px`;
  return add($(id), "svg", { viewBox: `0 0 ${width} ${height}`, style });
}

const figure = (rate) => (rate ? String(Number(rate.toPrecision(rate < 1000 ? 3 : 4))) : "?");
const thickness = (rate) => (rate ? Math.max(1, Math.sqrt(rate) / 3.2) : 1);
const layoutOf = (host) => data.layouts[host.layout];
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const isDevice = (node) => node.kind === "gpu" || node.kind === "nic";

// ---- The cluster

function drawFabric(route) {
  if (!data.tiers.length) return;
  const width = Math.max(900, ...data.tiers.map((tier) => tier.length * 14));
  const places = new Map();
  data.tiers.forEach((tier, level) => {
    const room = width / tier.length;
    const y = (data.tiers.length - level) * TIER_HEIGHT - 44;
    tier.forEach((at, n) => places.set(at, { x: (n + 0.5) * room, y, room }));
  });
  const svg = canvas("fabric", width, data.tiers.length * TIER_HEIGHT - 26);
  const used = new Set(route?.switches);
  for (const [a, b] of data.cables) {
    const from = places.get(a);
    const to = places.get(b);
    const active = used.has(a) && used.has(b) ? " on-route" : "";
    if (from && to) add(svg, "path", { class: `net${active}`, d: `M${from.x} ${from.y} L${to.x} ${to.y}` });
  }
  const own = new Set(Object.values(open.leaves));
  for (const [at, { x, y, room }] of places) {
    const box = add(svg, "g", { class: (own.has(at) ? "net_switch" : "") + (used.has(at) ? " on-route" : "") });
    const wide = Math.min(70, room - 4);
    add(box, "rect", { x: x - wide / 2, y: y - 8, width: wide, height: 16, rx: 3 });
    add(box, "title", {}, data.switches[at]);
    if (wide > 40) add(box, "text", { class: "small", x, y: y + 3 }, clip(data.switches[at], wide / 4.6));
  }
}

function drawHosts() {
  const groups = new Map();
  for (const host of data.hosts) {
    if (!groups.has(host.group)) {
      const box = add($("hosts"), "div", { class: "group" });
      if (host.group) add(box, "small", {}, `${host.domain ? "NVLink domain" : "below"} ${clip(host.group, 40)}`);
      groups.set(host.group, box);
    }
    const colour = host.severity ?? (host.layout === 0 ? "" : "other");
    const cell = add(groups.get(host.group), "button", { class: `cell ${colour}`, title: host.name });
    cell.onclick = () => show(host);
    cells.set(host, cell);
  }
  $("legend").textContent = `Green: the commonest layout (${data.layouts[0].title}). Blue: another. Amber: a warning. Red: an error.`;
  $("cluster").hidden = data.hosts.length < 2;
  $("search").oninput = (event) => findHost(event.target.value);
}

function findHost(text) {
  for (const [host, cell] of cells) cell.classList.toggle("dim", !host.name.includes(text));
  const best = data.hosts.find((host) => host.name === text) ?? data.hosts.find((host) => host.name.includes(text));
  if (text && best) show(best);
}

// ---- Routes. Python has chosen them all; page_routes.py describes the tables in which they are looked up.
// A route is {kind, rate, steps, switches}, or has a `problem` in place of the rate.

const NOT_JOINED = "Nothing says how these two are joined.";
const NO_WAY = "The fabric shows no way between these two.";
const LEFT_OUT = "To stay small, this page leaves out this route. Ask topology.path for it.";
const stepsOn = (host, ids) => ids.map((id) => ({ host, id }));

function routeBetween(a, b) {
  const failed = (kind, problem) => ({ kind, problem, steps: [a, b] });
  if (!layoutOf(a.host).routes || !layoutOf(b.host).routes) return failed(null, LEFT_OUT);
  if (a.host === b.host) {
    const [kind, rate, nodes] = layoutOf(a.host).routes[a.id][b.id];
    return kind ? { kind, rate, steps: stepsOn(a.host, nodes) } : failed(null, NOT_JOINED);
  }
  return routeInDomain(a, b) ?? routeOverNetwork(a, b, failed);
}

function routeInDomain(a, b) {
  const ours = layoutOf(a.host).domainLinks[a.id];
  const theirs = layoutOf(b.host).domainLinks[b.id];
  if (!a.host.domain || a.host.domain !== b.host.domain || !ours || !theirs) return null;
  const found = data.domainPaths[ours.link][theirs.link];
  const steps = [a, { host: a.host, id: ours.switch }, { id: "NVLink domain" }, { host: b.host, id: theirs.switch }, b];
  return found ? { ...found, steps } : null;
}

function routeOverNetwork(a, b, failed) {
  const send = data.nicTables[a.host.nicTable].send[a.id];
  const receive = data.nicTables[b.host.nicTable].receive[b.id];
  if (!send || !receive) return failed(null, NOT_JOINED);
  const entry = receive.find(([attachment]) => attachment in send);
  if (!entry) return failed("NET", NO_WAY);
  const [attachment, receivingLeg] = entry;
  const out = data.legs[send[attachment]];
  const back = data.legs[receivingLeg];

  let across = { rate: Infinity, switches: [] };
  let between = [{ id: "network" }];
  if (data.switches.length) {
    across = wayBetweenLeaves(a.host.leaves[out.nic], b.host.leaves[back.nic]);
    if (!across) return failed("NET", LEFT_OUT);
    between = across.switches.map((at) => ({ id: data.switches[at] }));
  }
  const steps = [...stepsOn(a.host, out.nodes), ...between, ...stepsOn(b.host, back.nodes).reverse()];
  return { kind: "NET", rate: Math.min(out.rate, across.rate, back.rate), switches: across.switches, steps };
}

function wayBetweenLeaves(start, end) {
  if (start === end) return { rate: Infinity, switches: [start] };
  const { classOf, ways } = data.leafTable;
  const row = ways[classOf[start]];
  if (!row) return null;
  const [rate, ...between] = row[classOf[end]];
  return { rate, switches: [start, ...between, end] };
}

/** A first click starts a route, a second ends it, and a second on the same device takes the first back. */
function pick(id) {
  const end = { host: open, id };
  if (picked.length !== 1) picked = [end];
  else if (picked[0].host === open && picked[0].id === id) picked = [];
  else picked.push(end);
  show(open);
}

function describe(route) {
  if (!picked.length) return "Click two devices to see their route.";
  if (!route) return `From ${picked[0].host.name}/${picked[0].id}: now click another device, on any host.`;
  if (route.problem) return route.problem;
  const twoHosts = picked[0].host !== picked[1].host;
  const names = route.steps.map(({ host, id }) => (host && twoHosts ? `${host.name}/${id}` : id));
  return `${route.kind}, ${figure(route.rate)} GB/s: ${names.join(" → ")}`;
}

// ---- One host

/** Gives each node of the PCIe tree a place: CPUs on top, and all devices in one row at the bottom. */
function arrange(layout) {
  const nodes = new Map(layout.nodes.map((node) => [node.id, { ...node, children: [] }]));
  const all = [...nodes.values()];
  for (const node of all) nodes.get(node.parent)?.children.push(node);
  const roots = all.filter((node) => !node.parent && node.kind !== "gpu_switch" && (node.children.length || isDevice(node)));

  let x = 8;
  let deepest = 1;
  function place(node, depth) {
    node.left = x;
    node.y = 24 + depth * ROW_HEIGHT - (depth > 1 ? 14 : depth * 10);
    if (isDevice(node)) {
      x += DEVICE_WIDTH;
      deepest = Math.max(deepest, depth);
    }
    for (const child of node.children) place(child, depth + 1);
    node.right = x;
    node.x = (node.left + node.right) / 2;
  }
  for (const root of roots) {
    place(root, 0);
    x += 14;
  }
  const width = Math.max(x, 120);
  const floor = 24 + deepest * ROW_HEIGHT;
  for (const node of all.filter(isDevice)) node.y = floor;

  // The GPUs' switches, and the arcs of their direct links, hang below the row of devices.
  let below = 34;
  for (const node of all.filter((node) => node.kind === "gpu_switch")) {
    const ends = layout.links.filter((link) => link.b === node.id).map((link) => nodes.get(link.a).x);
    node.left = Math.min(...ends) - 36;
    node.right = Math.max(...ends) + 36;
    node.x = (node.left + node.right) / 2;
    node.y = floor + 66;
    below = 86;
  }
  for (const link of layout.links.filter((link) => nodes.get(link.b).kind === "gpu")) {
    below = Math.max(below, 18 + 0.75 * sagOf(nodes.get(link.a), nodes.get(link.b), width));
  }
  return { nodes, roots, floor, width, height: floor + below };
}

/** How far the arc between two GPUs hangs down. */
const sagOf = (a, b, width) => 34 + (130 * Math.abs(a.x - b.x)) / width;

/** The outline `d` of a link from node `a` to node `b`, and the place of its label. */
function shapeOf(link, a, b, width) {
  if (b.kind === "gpu") {
    const sag = sagOf(a, b, width);
    const d = `M${a.x} ${a.y + 18} C${a.x} ${a.y + sag} ${b.x} ${a.y + sag} ${b.x} ${a.y + 18}`;
    return { d, x: (a.x + b.x) / 2, y: a.y + 8 + 0.75 * sag };
  }
  if (b.kind === "gpu_switch" || b.kind === "cpu" || b.kind === "pcie_unknown") {
    const besidePcie = b.kind === "cpu" && link.kind === "gpu_link";
    const x = besidePcie ? a.x + 24 : a.x;
    return { d: `M${x} ${a.y} V${b.y}`, x: x + 15, y: b.kind === "gpu_switch" ? a.y + 40 : a.y - 24 };
  }
  return { d: `M${a.x} ${a.y} V${b.y + 20} H${b.x} V${b.y}`, x: a.x + 15, y: a.y - (a.children.length ? 14 : 22) };
}

function drawLink(lines, labels, link, { d, x, y }, active) {
  const classes = [link.kind];
  if (!link.rate && link.kind !== "internal") classes.push("unknown");
  if (active) classes.push("on-route");
  add(lines, "path", { class: classes.join(" "), d, "stroke-width": thickness(link.rate) });
  if (link.rate) add(labels, "text", { class: "rate", x, y }, figure(link.rate));
  else if (link.count > 1) add(labels, "text", { class: "rate", x, y }, `×${link.count}`);
}

function drawNode(svg, node, classes) {
  const device = isDevice(node);
  const sizes = { host_bridge: [12, 12], card: [26, 10], pcie_switch: [48, 18] };
  const [width, height] = device ? [DEVICE_WIDTH - 8, 38] : (sizes[node.kind] ?? [node.right - node.left - 8, 22]);
  const box = add(svg, "g", { class: `${node.kind} ${classes}`, "data-id": node.id });
  add(box, "rect", { x: node.x - width / 2, y: node.y - height / 2, width, height, rx: 4 });
  add(box, "title", {}, node.tip);
  add(box, "text", { x: node.x, y: node.y + (device ? -2 : 4) }, clip(node.label, Math.max(6, width / 7)));
  if (node.detail) add(box, "text", { class: "small", x: node.x, y: node.y + 12 }, clip(node.detail, 12));
  if (device) box.onclick = () => pick(node.id);
}

function drawHost(route) {
  const layout = layoutOf(open);
  const { nodes, roots, floor, width, height } = arrange(layout);
  const svg = canvas("diagram", width, height);
  const steps = (route?.steps ?? picked).filter((step) => step.host === open).map((step) => step.id);

  for (const root of roots) {
    add(svg, "rect", { class: "socket", x: root.left - 2, y: 4, width: root.right - root.left + 4, height: floor + 22, rx: 8 });
  }
  const cpus = roots.filter((root) => root.kind === "cpu");
  if (cpus.length > 1) {
    const crossesSockets = steps.filter((id) => nodes.get(id).kind === "cpu").length > 1;
    add(svg, "path", { class: crossesSockets ? "on-route" : "", d: `M${cpus[0].x} 24 H${cpus.at(-1).x}`, "stroke-width": 3 });
  }

  const lines = add(svg, "g");
  const labels = add(svg, "g");
  for (const link of layout.links) {
    const a = nodes.get(link.a);
    const b = nodes.get(link.b);
    const first = steps.indexOf(a.id);
    const second = steps.indexOf(b.id);
    const active = !route?.problem && first >= 0 && second >= 0 && Math.abs(first - second) === 1;
    if (a.x && b.x && a.kind !== "pcie_unknown") drawLink(lines, labels, link, shapeOf(link, a, b, width), active);
  }

  const findings = data.findings.filter((finding) => finding.host === open.name);
  for (const node of nodes.values()) {
    const gravest = findings.find((finding) => finding.device === node.id);
    if (node.x) drawNode(svg, node, `${gravest?.severity ?? ""} ${steps.includes(node.id) ? "on-route" : ""}`);
  }
}

function drawHeat() {
  const { routes, nodes } = layoutOf(open);
  const idsOf = (kind) => nodes.filter((node) => node.kind === kind).map((node) => node.id);
  const gpus = idsOf("gpu");
  $("heat").replaceChildren();
  if (!routes || !gpus.length) {
    add($("heat"), "p", { class: "hint" }, "No GPU routes to show for this host.");
    return;
  }
  const columns = [...gpus, ...idsOf("nic")];
  const top = Math.max(1, ...gpus.flatMap((gpu) => Object.values(routes[gpu]).map(([, rate]) => rate)));
  const table = add($("heat"), "table");
  const head = add(table, "tr");
  for (const label of ["", ...columns]) add(head, "th", {}, label);
  for (const gpu of gpus) {
    const row = add(table, "tr");
    add(row, "th", {}, gpu);
    for (const other of columns) {
      const [kind, rate] = routes[gpu][other] ?? [];
      const heat = Math.sqrt((rate ?? 0) / top);
      const style = `background:hsl(205 ${rate ? 65 : 0}% ${96 - 56 * heat}%);color:${heat > 0.7 ? "white" : "inherit"}`;
      const cell = add(row, "td", { style, title: kind ?? "" });
      if (gpu === other) continue;
      cell.textContent = rate ? figure(rate) : (kind ?? "?");
      cell.onclick = () => {
        picked = [{ host: open, id: gpu }];
        pick(other);
      };
    }
  }
}

function show(host) {
  cells.get(open)?.classList.remove("open");
  open = host;
  cells.get(host).classList.add("open");
  $("name").textContent = host.name;
  $("about").replaceChildren();
  for (const [label, line] of layoutOf(host).about) {
    const pair = add($("about"), "div");
    add(pair, "dt", {}, label);
    add(pair, "dd", {}, line);
  }
  const route = picked.length === 2 ? routeBetween(...picked) : null;
  $("route").textContent = describe(route);
  drawFabric(route);
  drawHost(route);
  drawHeat();
}

function drawFindings() {
  const byName = new Map(data.hosts.map((host) => [host.name, host]));
  for (const { severity, host, message } of data.findings) {
    const item = add($("findings"), "li", { class: severity }, message);
    if (byName.has(host)) item.onclick = () => show(byName.get(host));
  }
  if (data.moreFindings) add($("findings"), "li", {}, `${data.moreFindings} more: run gputopo check.`);
  if (!data.findings.length) add($("findings"), "li", {}, "None.");
}

document.title = data.headline;
$("headline").textContent = data.headline;
$("network").textContent = data.network ? `Network: ${data.network}` : "";
drawHosts();
drawFindings();
show(data.hosts.find((host) => host.severity === "error") ?? data.hosts[0]);
