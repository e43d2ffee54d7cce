// What the page shows is recorded in its address, as in #host=node3&from=node0/gpu0&to=node3/gpu1.

/**
 * `host` is the open host, and `device` the id to which a finding has led. `ends` has up to two ends of a route,
 * each {host, id}. `unknown` has the names in the address that the page lacks.
 */
let view = null;

const endName = (end) => `${end.host.name}/${end.id}`;

function addressOf({ host, device, ends }) {
  const fields = new URLSearchParams({ host: host.name });
  if (device) fields.set("device", device);
  if (ends[0]) fields.set("from", endName(ends[0]));
  if (ends[1]) fields.set("to", endName(ends[1]));
  return `#${String(fields).replaceAll("%2F", "/")}`;
}

function endCalled(name) {
  const cut = name.lastIndexOf("/");
  const host = hostsByName.get(name.slice(0, cut));
  const id = name.slice(cut + 1);
  return host && devicesOf(host).some((device) => device.id === id) ? { host, id } : null;
}

function firstFaultyHost() {
  const withSeverity = (severity) => data.hosts.find((host) => host.severity === severity);
  return withSeverity("error") ?? withSeverity("warning") ?? data.hosts[0];
}

function viewInAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const unknown = [];
  const ends = [];
  for (const name of new Set([fields.get("from"), fields.get("to")])) {
    if (name === null) continue;
    const end = endCalled(name);
    if (end) ends.push(end);
    else unknown.push(name);
  }
  const host = hostsByName.get(fields.get("host"));
  if (fields.has("host") && !host) unknown.push(fields.get("host"));
  return { host: host ?? ends[0]?.host ?? firstFaultyHost(), device: fields.get("device"), ends, unknown };
}

/** Changes the view and records it. Without `remember`, the Back button will skip the view before. */
function go(changes, remember = true) {
  view = { ...view, device: null, unknown: [], ...changes };
  if (remember) location.hash = addressOf(view);
  else location.replace(addressOf(view));
  showView();
}

/** Follows the Back button, or an address that was typed in. */
function followAddress() {
  if (view && location.hash === addressOf(view)) return;
  view = viewInAddress();
  showView();
}

/** A first pick starts a route, a second ends it, and a second of the same device takes the first back. */
function pick(id) {
  const end = { host: view.host, id };
  const [start] = view.ends;
  if (view.ends.length !== 1) go({ ends: [end] });
  else if (start.host === end.host && start.id === id) go({ ends: [] });
  else go({ ends: [start, end] });
}

/** Adds a link that opens a host and brings one of its devices, or else its name, into sight. */
function addLinkTo(parent, host, device, text) {
  const link = add(parent, "a", { href: addressOf({ host, device, ends: [] }) }, text);
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go({ host, device, ends: [] });
    revealDevice();
  };
  return link;
}
