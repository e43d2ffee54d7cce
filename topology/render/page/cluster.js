// The cluster: its fabric, a button for each host, and the search among them.

const MOST_NAMED_HOSTS = 96; // more are drawn as squares
const cells = new Map(); // each host's button

/** What hosts are grouped by: their NVLink domain, or else their first leaf. */
function neighbourhoodOf(host) {
  if (host.domain) return `NVLink domain ${host.domain}`;
  if (host.firstLeaf !== undefined) return `on ${switchName(host.firstLeaf)}`;
  return data.fabric ? "not in the fabric" : "";
}

function drawCluster() {
  byId("cluster").hidden = data.hosts.length < 2 && !data.fabric;
  byId("search").hidden = byId("hosts").hidden = data.hosts.length < 2;
  byId("save-fabric").hidden = !data.fabric;
  if (data.fabric) byId("fabric").append(buildSvg(data.fabric.diagram));
  drawHostCells();
  drawClusterLegend();
}

function drawHostCells() {
  const areNamed = data.hosts.length <= MOST_NAMED_HOSTS;
  const groups = new Map();
  for (const host of data.hosts) {
    const heading = neighbourhoodOf(host);
    if (!groups.has(heading)) {
      groups.set(heading, add(byId("hosts"), "div", { class: "group" }));
      add(groups.get(heading), "small", {}, heading);
    }
    const isFaulty = host.severity === "error" || host.severity === "warning";
    const look = isFaulty ? host.severity : host.layout === 0 ? "usual" : "other";
    const attributes = {
      class: `cell ${look} ${areNamed ? "named" : ""}`,
      title: host.name,
      "aria-label": isFaulty ? `${host.name}, ${host.severity}` : host.name,
    };
    const cell = add(groups.get(heading), "button", attributes, areNamed ? host.name : "");
    cell.onclick = () => go({ host });
    cells.set(host, cell);
  }
  moveByArrows([...byId("hosts").querySelectorAll(".cell")]);
}

function drawClusterLegend() {
  const legend = byId("legend");
  if (data.hosts.length > 1) {
    const meanings = {
      usual: `the commonest layout (${data.layouts[0].title})`,
      other: "another layout",
      warning: "a warning",
      error: "an error",
    };
    for (const [look, meaning] of Object.entries(meanings)) {
      add(legend, "span", { class: `swatch ${look}` });
      legend.append(` ${meaning} `);
    }
  }
  if (data.fabric) add(legend, "span", { class: "aside" }, "The open host's leaves have a heavy outline.");
}

function markOpenCell(host) {
  byId("hosts").querySelector("[aria-current]")?.removeAttribute("aria-current");
  const cell = cells.get(host);
  cell.setAttribute("aria-current", "true");
  stopTabAt(cells.values(), cell);

  // Only the list of hosts scrolls, and not the page.
  const list = byId("hosts");
  const isOutOfSight = cell.offsetTop < list.scrollTop || cell.offsetTop > list.scrollTop + list.clientHeight - 20;
  if (isOutOfSight) list.scrollTop = cell.offsetTop - list.clientHeight / 2;
}

const simplified = (name) => name.toLowerCase().replace(/\s/g, "");

/** The hosts whose names hold the text. If there are none, those on such a leaf or in such an NVLink domain. */
function hostsMatching(wanted) {
  const matches = (name) => simplified(name).includes(wanted);
  const byName = data.hosts.filter((host) => matches(host.name));
  if (byName.length) return byName;
  const leafMatches = data.fabric?.switches.map(matches);
  return data.hosts.filter((host) => matches(host.domain ?? "") || host.leaves?.some((leaf) => leafMatches[leaf]));
}

/** Dims the hosts that do not match, and opens the best match. Returns whether there is one. */
function search(text) {
  const wanted = simplified(text);
  const found = hostsMatching(wanted);
  const lit = new Set(found);
  for (const [host, cell] of cells) cell.classList.toggle("dim", !lit.has(host));

  if (!wanted) {
    byId("matches").textContent = "";
    return false;
  }
  if (!found.length) {
    byId("matches").textContent = `Nothing matches "${text.trim()}".`;
    return false;
  }
  byId("matches").textContent = `${found.length.toLocaleString("en")} of ${counted(data.hosts.length, "host")}`;
  go({ host: found.find((host) => simplified(host.name) === wanted) ?? found[0] }, false);
  return true;
}
