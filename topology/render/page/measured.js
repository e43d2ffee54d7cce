// The readings. measured.py describes the tables in which they are looked up.

/** The reading between two GPUs of a host, as [GB/s, whether it is an outlier], if there is one. */
const measuredPair = (host, sender, receiver) => lookUp(lookUp(host.measured?.pairs, sender), receiver);

/** The reading of a device's way to the network in its slower direction, as {rate, isOutlier}, or null. */
function measuredOutlet(host, id) {
  const found = lookUp(host.measured?.network, id);
  if (!found) return null;
  const [[sent, isSlowToSend], [received, isSlowToReceive]] = found;
  return { rate: Math.min(sent, received), isOutlier: isSlowToSend || isSlowToReceive };
}

/** What one flow reaches on a route, or null if nothing that stands for it was timed. */
function measuredRate(a, b, route) {
  const ours = a.host.measured;
  const theirs = b.host.measured;
  if (!ours || !theirs) return null;
  if (a.host === b.host) return measuredPair(a.host, a.id, b.id)?.[0] ?? null;
  if (route.kind !== "NET") return Math.min(lookUp(ours.toSwitch, a.id), lookUp(theirs.toSwitch, b.id)) || null;

  const sender = lookUp(ours.network, a.id);
  const receiver = lookUp(theirs.network, b.id);
  if (!sender || !receiver) return null;
  const [[sent]] = sender;
  const [, [received]] = receiver;
  return Math.min(sent, received, ...uplinksBetween(ours.pods, theirs.pods));
}

/** The known rates of the uplinks of those pods that hold one host, and not the other. */
function uplinksBetween(ourPods, theirPods) {
  const rates = [];
  for (let tier = 0; tier < Math.min(ourPods.length, theirPods.length); tier++) {
    const [ourName, ourRate] = ourPods[tier];
    const [theirName, theirRate] = theirPods[tier];
    if (ourName === theirName) break;
    rates.push(ourRate, theirRate);
  }
  return rates.filter(Boolean);
}

function addReading(row, reading) {
  if (!reading) add(row, "td");
  else if (reading.isOutlier) add(row, "td", { class: "slow" }, `${figure(reading.rate)} GB/s, slow`);
  else add(row, "td", {}, `${figure(reading.rate)} GB/s`);
}

function addGpuReading(row, [measured, physical, isOutlier]) {
  if (!measured) return add(row, "td");
  const text = physical ? `${figure(measured)} of ${figure(physical)}` : figure(measured);
  return isOutlier ? add(row, "td", { class: "slow" }, `${text}, slow`) : add(row, "td", {}, text);
}

function drawMeasured() {
  byId("measured").hidden = !data.measured;
  if (!data.measured) return;
  const { about, slowest, timed } = data.measured;
  fillPairs(byId("readings"), about);
  if (!slowest.length) return;

  const table = addTable(byId("slowest"), ["To the network", "Physical", "Measured", "Its peers", "Share of theirs"]);
  for (const { host: number, nics, rate, usual, slow, physical } of slowest) {
    const host = data.hosts[number];
    const row = add(table, "tr");
    const name = nics.length ? `${host.name}/${nics.join("+")}` : host.name;
    addLinkTo(add(row, "th", { scope: "row" }), host, nics[0], name);
    add(row, "td", {}, physical ? `${figure(physical)} GB/s` : "unknown");
    addReading(row, { rate, isOutlier: slow });
    add(row, "td", {}, `${figure(usual)} GB/s`);
    const share = add(row, "td");
    const percent = Math.round((100 * rate) / usual);
    add(share, "span", { class: slow ? "share outlier" : "share", style: `width:${Math.min(percent, 150)}px` });
    share.append(` ${percent}%`);
  }
  if (timed > slowest.length) {
    const all = timed.toLocaleString("en");
    byId("slowest-limit").textContent = `The slowest ${slowest.length} of ${all}. Open a host to see all of its own.`;
  }
}
