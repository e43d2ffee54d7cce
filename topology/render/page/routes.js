// Routes. Python has chosen them all; routes.py describes the tables in which they are looked up.
// A route is {kind, rate, steps, switches}, or has a `problem` in place of the rate.

const NOT_JOINED = "Nothing says how these two are joined.";
const NO_WAY = "The fabric shows no way between these two.";
const LAYOUT_LEFT_OUT = `This page has the routes of only ${data.mostDrawnLayouts} layouts, and not this one.`;
const LEAF_LEFT_OUT = "This page has the routes of only the commonest kinds of leaf, and not this one.";
const UNSEEN_LINKS = "The evidence does not show links between GPUs, so they may have a faster way than PCIe.";
const ASK_PYTHON = "Ask topology.path for it.";

const stepsOn = (host, ids) => ids.map((id) => ({ host, id }));

function routeBetween(a, b) {
  const failed = (kind, problem) => ({ kind, problem, steps: [a, b] });
  if (!layoutOf(a.host).routes || !layoutOf(b.host).routes) return failed(null, `${LAYOUT_LEFT_OUT} ${ASK_PYTHON}`);
  if (a.host === b.host) {
    const [kind, rate, nodes] = layoutOf(a.host).routes[a.id][b.id];
    return kind ? { kind, rate, steps: stepsOn(a.host, nodes) } : failed(null, NOT_JOINED);
  }
  return routeInDomain(a, b) ?? routeOverNetwork(a, b, failed);
}

function routeInDomain(a, b) {
  const ours = lookUp(layoutOf(a.host).domainLinks, a.id);
  const theirs = lookUp(layoutOf(b.host).domainLinks, b.id);
  if (!a.host.domain || a.host.domain !== b.host.domain || !ours || !theirs) return null;
  const found = data.domainPaths[ours.link][theirs.link];
  const steps = [a, { host: a.host, id: ours.switch }, { id: "NVLink domain" }, { host: b.host, id: theirs.switch }, b];
  return found ? { ...found, steps } : null;
}

function routeOverNetwork(a, b, failed) {
  const send = lookUp(data.nicTables[a.host.nicTable].send, a.id);
  const receive = lookUp(data.nicTables[b.host.nicTable].receive, b.id);
  if (!send || !receive) return failed(null, NOT_JOINED);
  const entry = receive.find(([attachment]) => attachment in send);
  if (!entry) return failed("NET", NO_WAY);
  const [attachment, receivingLeg] = entry;
  const out = data.legs[send[attachment]];
  const back = data.legs[receivingLeg];

  let across = { rate: Infinity, switches: [] };
  let between = [{ id: "network" }];
  if (data.fabric) {
    across = wayBetweenLeaves(portOf(a.host, out.nic).leaf, portOf(b.host, back.nic).leaf);
    if (!across) return failed("NET", `${LEAF_LEFT_OUT} ${ASK_PYTHON}`);
    between = across.switches.map((number) => ({ id: switchName(number) }));
  }
  const steps = [...stepsOn(a.host, out.nodes), ...between, ...stepsOn(b.host, back.nodes).reverse()];
  return { kind: "NET", rate: Math.min(out.rate, across.rate, back.rate), switches: across.switches, steps };
}

/** Where a NIC is plugged in, or null if the fabric does not show it. */
function portOf(host, nic) {
  const found = lookUp(host.ports, nic);
  if (!found) return null;
  const [leaf, rate, name] = found;
  return { leaf, rate, name };
}

function wayBetweenLeaves(start, end) {
  if (start === end) return { rate: Infinity, switches: [start] };
  const { classOf, ways } = data.fabric.leafTable;
  const row = ways[classOf[start]];
  if (!row) return null;
  const [rate, ...between] = row[classOf[end]];
  return { rate, switches: [start, ...between, end] };
}

function describeRoute(route) {
  const [start, end] = view.ends;
  if (!start) return layoutOf(view.host).diagram ? "Pick two devices to see their route." : "";
  if (!route) return `From ${endName(start)}: now pick another device, on any host.`;
  const remarks = view.ends.map(remarkOnNic).filter(Boolean);
  if (route.problem) return [`${endName(start)} to ${endName(end)}: ${route.problem}`, ...remarks].join(" ");
  if (mayHaveUnseenLink(start, end)) remarks.push(UNSEEN_LINKS);
  const leavesOpenHost = start.host !== view.host || end.host !== view.host;
  const names = route.steps.map((step) => (step.host && leavesOpenHost ? endName(step) : step.id));
  const physical = route.rate ? `${figure(route.rate)} GB/s` : "rate unknown";
  const measured = measuredRate(start, end, route);
  const rates = measured ? `${physical}, measured ${figure(measured)} GB/s` : physical;
  const described = `${route.kind}, ${rates}: ${names.join(" → ")}`;
  return remarks.length ? `${described}. ${remarks.join(" ")}` : described;
}

/** A route inside a host ends at a NIC's slot. This says what the heat map also counts: the state of its cable. */
function remarkOnNic({ host, id }) {
  const nic = layoutOf(host).nics.find((nic) => nic.id === id);
  if (!nic) return null;
  if (nic.down) return `${host.name}/${id} is down.`;
  const rate = cableRate(host, nic);
  return rate ? `The cable of ${host.name}/${id} carries ${figure(rate)} GB/s.` : null;
}

/** Whether these are two GPUs of a host whose evidence, as hwloc's often does, leaves out links such as NVLink. */
function mayHaveUnseenLink(a, b) {
  const { gpus, hidesLinks } = layoutOf(a.host);
  const isGpu = (end) => gpus.some((gpu) => gpu.id === end.id);
  return hidesLinks && a.host === b.host && isGpu(a) && isGpu(b);
}
