// The open host: what it is made of, which NIC each GPU uses, and where each NIC is plugged in.

const nicsOfGpu = (host, gpu) => data.assignments[host.assignment][gpu];

/** "down", "slow" or "up". */
function nicState(host, nic) {
  if (nic.down) return "down";
  return host.slow?.includes(nic.id) || measuredOutlet(host, nic.id)?.isOutlier ? "slow" : "up";
}

function aboutHost(host) {
  const [cpu, ...others] = layoutOf(host).about;
  const rows = [cpu, ["RAM", host.ram ?? "unknown"], ...others];
  if (host.domain) {
    const size = data.hosts.filter((other) => other.domain === host.domain).length;
    rows.push(["NVLink domain", size > 1 ? `${host.domain} (${counted(size, "host")})` : host.domain]);
  }
  if (data.fabric && !Object.keys(host.ports).length) {
    const leaves = host.leaves.map(switchName).join(", ");
    rows.push(["Leaves", leaves ? `${leaves} (the fabric does not say which NIC is on which)` : "not in the fabric"]);
  }
  return rows;
}

/** Adds a device's row, which starts with its name and has the colour of its gravest finding. */
function addDeviceRow(table, host, id) {
  const row = add(table, "tr", { "data-id": id, class: new Map(host.marks).get(id) ?? "" });
  add(row, "th", { scope: "row" }, id);
  return row;
}

function drawGpuTable(host) {
  const { gpus } = layoutOf(host);
  byId("gpus").replaceChildren();
  if (!gpus.length) return;
  const hasAddresses = gpus.some((gpu) => gpu.pci);
  const wereTimed = gpus.some((gpu) => lookUp(host.measured?.gpus, gpu.id));
  const headings = ["GPU", "Uses NIC", "Model"];
  if (hasAddresses) headings.push("PCI address");
  if (wereTimed) headings.push(...data.measured.gpuFigures);
  const table = addTable(byId("gpus"), headings);
  if (wereTimed) add(table, "caption", { class: "hint" }, '"A of B" is a measured rate and the physical one.');
  for (const gpu of gpus) {
    const row = addDeviceRow(table, host, gpu.id);
    add(row, "td", { class: "wraps" }, nicsOfGpu(host, gpu.id).join(", ") || "none");
    add(row, "td", {}, gpu.model);
    if (hasAddresses) add(row, "td", {}, gpu.pci ?? "");
    for (const reading of lookUp(host.measured?.gpus, gpu.id) ?? []) addGpuReading(row, reading);
  }
}

function drawNicTable(host) {
  const { gpus, nics } = layoutOf(host);
  byId("nics").replaceChildren();
  if (!nics.length) return;
  const wereTimed = nics.some((nic) => measuredOutlet(host, nic.id));
  const headings = data.fabric ? ["NIC", "Leaf", "Port", "Physical"] : ["NIC", "Physical"];
  if (wereTimed) headings.push("Measured");
  headings.push("Used by", "Role");
  const table = addTable(byId("nics"), headings);

  for (const nic of nics) {
    const row = addDeviceRow(table, host, nic.id);
    const rate = cableRate(host, nic);
    if (data.fabric) {
      const port = portOf(host, nic.id);
      add(row, "td", {}, port ? switchName(port.leaf) : "unknown");
      add(row, "td", {}, port?.name || "unknown");
    }
    if (nic.down) add(row, "td", { class: "down" }, "down");
    else add(row, "td", {}, rate ? `${figure(rate * 8)} Gbit/s = ${figure(rate)} GB/s` : "unknown");
    if (wereTimed) addReading(row, measuredOutlet(host, nic.id));
    const users = gpus.filter((gpu) => nicsOfGpu(host, gpu.id).includes(nic.id));
    add(row, "td", { class: "wraps" }, users.map((gpu) => gpu.id).join(", ") || "no GPU");
    add(row, "td", {}, nic.role);
  }
}

function drawHost(host) {
  byId("name").textContent = host.name;
  fillPairs(byId("about"), aboutHost(host));
  drawOwnFindings(host);
  drawHeat(host);
  drawHostDiagram(host);
  drawGpuTable(host);
  drawNicTable(host);
}
