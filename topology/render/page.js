"use strict";
// Draws the data that page.py embeds. Names only ever become text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const SVG_TAGS = new Set(["svg", "g", "rect", "path", "text", "title"]);
const SLOT = 74, ROW = 54, MOST_DRAWN_SWITCHES = 160;
const cells = new Map();
let open = null;
let picked = []; // up to two ends, each {host, id}

function add(parent, tag, attributes = {}, text = null) {
  const made = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== null) made.textContent = text;
  return parent.appendChild(made);
}

function canvas(id, width, height) {
  $(id).replaceChildren();
  const style = `width:100%;min-width:${0.7 * width}px;max-width:${1.2 * width}px`;
  return add($(id), "svg", { viewBox: `0 0 ${width} ${height}`, style });
}

const figure = (rate) => (rate ? String(Number(rate.toPrecision(rate < 1000 ? 3 : 4))) : "?");
const thickness = (rate) => (rate ? Math.max(1, Math.sqrt(rate) / 3.2) : 1);
const layoutOf = (host) => data.layouts[host.layout];
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

// ---- The cluster

const neighbours = data.switches.map(() => []);
for (const [a, b, rate] of data.cables) {
  neighbours[a].push([b, rate]);
  neighbours[b].push([a, rate]);
}

/** For each switch that `starts` reach: its distance, the switch before it, and the width of the way there. */
function reach(starts) {
  const reached = new Map(starts.map((start) => [start, { depth: 0, width: Infinity }]));
  for (const [at, { depth, width }] of reached) {
    for (const [next, rate] of neighbours[at]) {
      const known = reached.get(next), narrowed = Math.min(width, rate);
      if (!known || (known.depth > depth && narrowed > known.width)) reached.set(next, { depth: depth + 1, width: narrowed, from: at });
    }
  }
  return reached;
}

function drawFabric(route) {
  if (!data.switches.length || data.switches.length > MOST_DRAWN_SWITCHES) return;
  const leaves = new Set(data.hosts.flatMap((host) => Object.values(host.ports).map(([leaf]) => leaf)));
  const tiers = [];
  for (const [at, { depth }] of reach([...leaves].sort((a, b) => a - b))) (tiers[depth] ??= []).push(at);
  const width = Math.max(900, ...tiers.map((tier) => tier.length * 14)), place = new Map();
  tiers.forEach((tier, depth) =>
    tier.forEach((at, n) => place.set(at, [((n + 0.5) * width) / tier.length, (tiers.length - depth) * 56 - 44, width / tier.length])),
  );
  const svg = canvas("fabric", width, tiers.length * 56 - 26), used = new Set(route?.switches);
  for (const [a, b] of data.cables.filter(([a, b]) => place.has(a) && place.has(b))) {
    const active = used.has(a) && used.has(b) ? " on-route" : "";
    add(svg, "path", { class: `net${active}`, d: `M${place.get(a).slice(0, 2)} L${place.get(b).slice(0, 2)}` });
  }
  const own = new Set(Object.values(open.ports).map(([leaf]) => leaf));
  for (const [at, [x, y, room]] of place) {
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
      groups.set(host.group, add($("hosts"), "div", { class: "group" }));
      if (host.group) add(groups.get(host.group), "small", {}, `${host.domain ? "NVLink domain" : "below"} ${clip(host.group, 40)}`);
    }
    const cell = add(groups.get(host.group), "button", { class: `cell ${host.severity ?? (host.layout ? "other" : "")}`, title: host.name });
    cell.onclick = () => show(host);
    cells.set(host, cell);
  }
  $("legend").textContent = `Green: the commonest layout (${data.layouts[0].title}). Blue: another. Amber: a warning. Red: an error.`;
  $("cluster").hidden = data.hosts.length < 2;
  $("search").oninput = ({ target }) => {
    const matches = data.hosts.filter((host) => host.name.includes(target.value)), found = new Set(matches);
    for (const [host, cell] of cells) cell.classList.toggle("dim", !found.has(host));
    if (matches.length && target.value) show(matches.find((host) => host.name === target.value) ?? matches[0]);
  };
}

// ---- Routes, composed as topology/cost/paths.py composes them

function inside(host, a, b) {
  const [kind, rate, nodes] = a === b ? ["X", Infinity, [a]] : (layoutOf(host).routes?.[a][b] ?? [null, null, []]);
  return { kind, rate, steps: nodes.map((id) => ({ host, id })) };
}

function overNvlink(a, b) {
  const isSwitch = (host, id) => layoutOf(host).nodes.some((node) => node.id === id && node.kind === "nvswitch");
  const [ours, theirs] = [a, b].map(({ host, id }) => layoutOf(host).links.find((link) => link[0] === id && isSwitch(host, link[1])));
  if (!a.host.domain || a.host.domain !== b.host.domain || !ours || !theirs) return null;
  const steps = [a, { ...a, id: ours[1] }, { id: "NVLink domain" }, { ...b, id: theirs[1] }, b];
  return { kind: `NV${Math.min(ours[4], theirs[4])}`, rate: Math.min(ours[3], theirs[3]), steps };
}

function overNetwork(a, b) {
  const [out, back] = [a, b].map(({ host, id }) => {
    const nics = new Map(layoutOf(host).nodes.filter((node) => node.kind === "nic").map((node) => [node.id, node]));
    const nic = nics.has(id) ? id : (host.exits ?? layoutOf(host).exits)[id];
    if (!nic) return null;
    const [leaf, rate] = host.ports ? (host.ports[nic] ?? []) : [null, nics.get(nic).rate];
    const leg = inside(host, id, nic);
    return { leaf, rate: Math.min(leg.rate, rate ?? 0), steps: leg.steps };
  });
  if (!out || !back) return { kind: null, steps: [a, b] };
  const reached = data.switches.length ? reach(out.leaf === undefined ? [] : [out.leaf]) : null, switches = [];
  for (let at = back.leaf; reached?.has(at); at = reached.get(at).from) switches.unshift(at);
  const between = reached ? switches.map((at) => ({ id: data.switches[at] })) : [{ id: "network" }];
  const rate = Math.min(out.rate, back.rate, reached ? (reached.get(back.leaf)?.width ?? 0) : Infinity);
  return { kind: "NET", rate, switches, steps: [...out.steps, ...between, ...back.steps.reverse()] };
}

function currentRoute() {
  const [a, b] = picked;
  if (!b) return null;
  return a.host === b.host ? inside(a.host, a.id, b.id) : (overNvlink(a, b) ?? overNetwork(a, b));
}

function pick(id) {
  const again = picked.length === 1 && picked[0].host === open && picked[0].id === id;
  picked = again ? [] : [...(picked.length === 1 ? picked : []), { host: open, id }];
  show(open);
}

function describe(route) {
  if (!route) return picked.length ? `From ${picked[0].host.name}/${picked[0].id}: now click another device, on any host.` : "Click two devices to see their route.";
  if (!route.kind) return "Nothing says how these two are joined.";
  const name = ({ host, id }) => (host && picked[0].host !== picked[1].host ? `${host.name}/${id}` : id);
  return `${route.kind}, ${figure(route.rate)} GB/s: ${route.steps.map(name).join(" → ")}`;
}

// ---- One host

/** Gives each node of the PCIe tree a place: CPUs on top, and all devices in one row at the bottom. */
function arrange(layout) {
  const nodes = new Map(layout.nodes.map((node) => [node.id, { ...node, children: [] }]));
  for (const node of nodes.values()) nodes.get(node.parent)?.children.push(node);
  const all = [...nodes.values()], isDevice = (node) => node.kind === "gpu" || node.kind === "nic";
  const roots = all.filter((node) => !node.parent && node.kind !== "nvswitch" && (node.children.length || isDevice(node)));
  let x = 8, deepest = 1;
  const place = (node, depth) => {
    node.left = x;
    node.y = 24 + depth * ROW - (depth > 1 ? 14 : depth * 10);
    if (isDevice(node)) (x += SLOT), (deepest = Math.max(deepest, depth));
    for (const child of node.children) place(child, depth + 1);
    node.right = x;
    node.x = (node.left + x) / 2;
  };
  for (const root of roots) place(root, 0), (x += 14);
  const floor = 24 + deepest * ROW;
  for (const node of all) if (isDevice(node)) node.y = floor;
  const switches = all.filter((node) => node.kind === "nvswitch");
  for (const node of switches) {
    const ends = layout.links.filter((link) => link[1] === node.id).map((link) => nodes.get(link[0]).x);
    Object.assign(node, { left: Math.min(...ends) - 36, right: Math.max(...ends) + 36, y: floor + 66 });
    node.x = (node.left + node.right) / 2;
  }
  const width = Math.max(x, 120), arcs = layout.links.map(([a, b]) => [nodes.get(a), nodes.get(b)]).filter(([, b]) => b.kind === "gpu");
  const below = Math.max(switches.length ? 86 : 34, ...arcs.map(([a, b]) => 18 + 0.75 * sagOf(a, b, width)));
  return { nodes, roots, floor, width, height: floor + below };
}

const sagOf = (a, b, width) => 34 + (130 * Math.abs(a.x - b.x)) / width;

function drawLink(svg, labels, a, b, [, , kind, rate, count], active, width) {
  let d, label;
  if (b.kind === "gpu") {
    const sag = sagOf(a, b, width);
    d = `M${a.x} ${a.y + 18} C${a.x} ${a.y + sag} ${b.x} ${a.y + sag} ${b.x} ${a.y + 18}`;
    label = [(a.x + b.x) / 2, a.y + 8 + 0.75 * sag];
  } else if (b.kind === "nvswitch" || b.kind === "cpu" || b.kind === "pcie_unknown") {
    const x = a.x + (b.kind === "cpu" && kind !== "pcie" && kind !== "internal" ? 24 : 0);
    d = `M${x} ${a.y} V${b.y}`;
    label = [x + 15, b.kind === "nvswitch" ? a.y + 40 : a.y - 24];
  } else {
    d = `M${a.x} ${a.y} V${b.y + 20} H${b.x} V${b.y}`;
    label = [a.x + 15, a.y - (a.children.length ? 14 : 22)];
  }
  const classes = [kind, rate || kind === "internal" ? "" : "unknown", active ? "on-route" : ""];
  add(svg, "path", { class: classes.join(" "), d, "stroke-width": thickness(rate) });
  if (rate || count > 1) add(labels, "text", { class: "rate", x: label[0], y: label[1] }, rate ? figure(rate) : `×${count}`);
}

function drawNode(svg, node, classes) {
  const device = node.kind === "gpu" || node.kind === "nic";
  const sizes = { host_bridge: [12, 12], card: [26, 10], pcie_switch: [48, 18] };
  const [width, height] = device ? [SLOT - 8, 38] : (sizes[node.kind] ?? [node.right - node.left - 8, 22]);
  const box = add(svg, "g", { class: `${node.kind} ${classes}`, "data-id": node.id });
  add(box, "rect", { x: node.x - width / 2, y: node.y - height / 2, width, height, rx: 4 });
  add(box, "title", {}, node.tip);
  add(box, "text", { x: node.x, y: node.y + (device ? -2 : 4) }, clip(node.label, Math.max(6, width / 7)));
  if (node.detail) add(box, "text", { class: "small", x: node.x, y: node.y + 12 }, clip(node.detail, 12));
  if (device) box.onclick = () => pick(node.id);
}

function drawHost(route) {
  const layout = layoutOf(open), { nodes, roots, floor, width, height } = arrange(layout);
  const svg = canvas("diagram", width, height);
  const steps = (route?.steps ?? picked).filter((step) => step.host === open).map((step) => step.id);
  const severity = new Map(data.findings.filter(([, host]) => host === open.name).map(([level, , device]) => [device, level]).reverse());
  for (const root of roots) add(svg, "rect", { class: "socket", x: root.left - 2, y: 4, width: root.right - root.left + 4, height: floor + 22, rx: 8 });
  const cpus = roots.filter((root) => root.kind === "cpu");
  const crossing = steps.filter((id) => nodes.get(id).kind === "cpu").length > 1 ? "on-route" : "";
  if (cpus.length > 1) add(svg, "path", { class: crossing, d: `M${cpus[0].x} 24 H${cpus.at(-1).x}`, "stroke-width": 3 });
  const lines = add(svg, "g"), labels = add(svg, "g");
  for (const link of layout.links) {
    const [a, b] = [nodes.get(link[0]), nodes.get(link[1])], [first, second] = [steps.indexOf(a.id), steps.indexOf(b.id)];
    const active = first >= 0 && second >= 0 && Math.abs(first - second) === 1;
    if (a.x && b.x && a.kind !== "pcie_unknown") drawLink(lines, labels, a, b, link, active, width);
  }
  for (const node of nodes.values()) if (node.x) drawNode(svg, node, `${severity.get(node.id) ?? ""} ${steps.includes(node.id) ? "on-route" : ""}`);
}

function drawHeat() {
  const { routes, nodes } = layoutOf(open);
  const gpus = nodes.filter((node) => node.kind === "gpu").map((node) => node.id);
  $("heat").replaceChildren();
  if (!routes || !gpus.length) return add($("heat"), "p", { class: "hint" }, "No GPU routes to show for this host.");
  const columns = [...gpus, ...nodes.filter((node) => node.kind === "nic").map((node) => node.id)];
  const top = Math.max(1, ...gpus.flatMap((gpu) => Object.values(routes[gpu]).map(([, rate]) => rate)));
  const table = add($("heat"), "table"), head = add(table, "tr");
  for (const label of ["", ...columns]) add(head, "th", {}, label);
  for (const gpu of gpus) {
    const row = add(table, "tr");
    add(row, "th", {}, gpu);
    for (const other of columns) {
      const [kind, rate] = routes[gpu][other] ?? [], heat = Math.sqrt((rate ?? 0) / top);
      const style = `background:hsl(205 ${rate ? 65 : 0}% ${96 - 56 * heat}%);color:${heat > 0.7 ? "white" : "inherit"}`;
      const cell = add(row, "td", { style, title: kind ?? "" }, gpu === other ? "" : rate ? figure(rate) : (kind ?? "?"));
      if (gpu !== other) cell.onclick = () => ((picked = [{ host: open, id: gpu }]), pick(other));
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
  const route = currentRoute();
  $("route").textContent = describe(route);
  drawFabric(route);
  drawHost(route);
  drawHeat();
}

function drawFindings() {
  const byName = new Map(data.hosts.map((host) => [host.name, host]));
  for (const [severity, name, , message] of data.findings) {
    add($("findings"), "li", { class: severity }, message).onclick = () => byName.has(name) && show(byName.get(name));
  }
  if (data.moreFindings) add($("findings"), "li", {}, `${data.moreFindings} more: run gputopo check.`);
  if (!data.findings.length) add($("findings"), "li", {}, "None.");
}

document.title = $("headline").textContent = data.headline;
$("network").textContent = data.network && `Network: ${data.network}`;
drawHosts();
drawFindings();
show(data.hosts.find((host) => host.severity === "error") ?? data.hosts[0]);
