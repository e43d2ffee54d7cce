// The heat map of the open host: the rate from each GPU to each other GPU, and through each NIC to the network.

/** What a NIC's cable carries in GB/s, if that is known. */
const cableRate = (host, nic) => portOf(host, nic.id)?.rate ?? (nic.gbitS ? nic.gbitS / 8 : null);

function mattersToJobs(host, nic) {
  return nic.role !== "management" || layoutOf(host).gpus.some((gpu) => nicsOfGpu(host, gpu.id).includes(nic.id));
}

/** One cell: {kind, rate, measured, fault}. The fault is "down", "slow" or null. */
function heatCell(host, gpu, target) {
  const [kind, routeRate] = layoutOf(host).routes[gpu.id][target.id];
  if (layoutOf(host).gpus.includes(target)) {
    const [measured, isOutlier] = measuredPair(host, gpu.id, target.id) ?? [];
    return { kind, rate: routeRate, measured, fault: isOutlier ? "slow" : null };
  }
  if (target.down) return { kind, fault: "down" };
  // A NIC was timed with the GPU that uses it, so its reading says nothing of the others' ways to it.
  const reading = nicsOfGpu(host, gpu.id).includes(target.id) ? measuredOutlet(host, target.id) : null;
  const rate = routeRate && Math.min(routeRate, cableRate(host, target) ?? Infinity);
  return { kind, rate, measured: reading?.rate, fault: nicState(host, target) === "slow" ? "slow" : null };
}

function addHeatCell(row, { kind, rate, measured, fault }, fastest) {
  const look = fault ?? (rate ? "" : "unrated");
  const cell = add(row, "td", { class: look, title: [kind, fault].filter(Boolean).join(", ") });
  if (rate && !fault) cell.style.setProperty("--heat", Math.sqrt(rate / fastest).toFixed(2));
  if (fault === "down") cell.textContent = "down";
  else cell.textContent = rate ? figure(rate) : (kind ?? "?");
  if (measured) add(cell, "i", {}, figure(measured));
  return cell;
}

function drawHeat(host) {
  const { routes, gpus, nics } = layoutOf(host);
  const targets = [...gpus, ...nics.filter((nic) => mattersToJobs(host, nic))];
  byId("heat").replaceChildren();
  byId("rates").hidden = !routes || !gpus.length || targets.length < 2;
  if (byId("rates").hidden) return;

  const rows = targets.map((target) => gpus.map((gpu) => (gpu === target ? null : heatCell(host, gpu, target))));
  const fastest = rows.flat().reduce((most, cell) => Math.max(most, cell?.rate ?? 0), 0);
  const table = add(byId("heat"), "table", { role: "grid" });
  const head = add(table, "tr");
  add(head, "th", {}, "to \\ from");
  for (const gpu of gpus) add(head, "th", { scope: "col" }, gpu.id);
  targets.forEach((target, rowNumber) => {
    const row = add(table, "tr", { "data-id": target.id });
    const state = gpus.includes(target) ? "up" : nicState(host, target);
    add(row, "th", { scope: "row" }, state === "slow" ? `${target.id} (slow)` : target.id);
    gpus.forEach((gpu, column) => {
      const content = rows[rowNumber][column];
      const cell = content ? addHeatCell(row, content, fastest) : add(row, "td");
      if (content) cell.onclick = () => go({ ends: stepsOn(host, [gpu.id, target.id]) });
    });
  });
  moveByArrows([...table.querySelectorAll("td")], gpus.length);

  const notes = ["Stronger blue is faster; red is down or slow."];
  if (layoutOf(host).hidesLinks) notes.push(UNSEEN_LINKS);
  if (targets.length > gpus.length) notes.push("A NIC's row is bounded by its cable.");
  if (targets.length < gpus.length + nics.length) notes.push("Management NICs are left out.");
  if (rows.flat().some((cell) => cell && !cell.rate && cell.fault !== "down")) {
    notes.push("Where a rate is unknown, the route's kind stands for it.");
  }
  if (table.querySelector("i")) notes.push("Measured rates are in italics, below the physical ones.");
  byId("heat-legend").textContent = notes.join(" ");
}
