// The diagrams. Python has laid them out; this only marks their parts, and saves them.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** Makes the SVG of an `Element` of drawing.py. */
function buildSvg([tag, attributes, content]) {
  const made = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (typeof content === "string") made.textContent = content;
  else for (const child of content) made.append(buildSvg(child));
  return made;
}

/** Gives a class to the boxes with these names, and takes it from all others. */
function markBoxes(holder, className, names) {
  const wanted = new Set(names);
  for (const box of holder.querySelectorAll("[data-id]")) box.classList.toggle(className, wanted.has(box.dataset.id));
}

/** Marks the lines between neighbours in a list of names, and lifts them above the others. */
function markLines(holder, names) {
  const follows = (a, b) => names.some((name, position) => name === a && names[position + 1] === b);
  for (const line of holder.querySelectorAll("[data-a]")) {
    const { a, b } = line.dataset;
    if (line.classList.toggle("on-route", follows(a, b) || follows(b, a))) line.parentNode.append(line);
  }
}

/** Marks the open host's leaves, and the route's switches, together with the groups that they lie in. */
function markFabric(route) {
  if (!data.fabric) return;
  const groupOf = (number) => data.fabric.groupOf[number];
  const boxesOf = (numbers) => numbers.flatMap((number) => [groupOf(number), `switch:${switchName(number)}`]);
  const passed = route?.switches ?? [];
  markBoxes(byId("fabric"), "plugged", boxesOf(view.host.leaves));
  markBoxes(byId("fabric"), "on-route", boxesOf(passed));
  markLines(byId("fabric"), passed.map(groupOf));
  bringIntoSight(byId("fabric"), byId("fabric").querySelector(".plugged"));
}

/** On a narrow screen, scrolls a diagram sideways until it shows this box, if there is one. */
function bringIntoSight(holder, box) {
  if (!box) return;
  const { x, width } = box.getBBox();
  holder.scrollLeft = Math.min(x, x + width + 12 - holder.clientWidth);
}

function drawHostDiagram(host) {
  const holder = byId("diagram");
  const { diagram } = layoutOf(host);
  holder.replaceChildren();
  byId("save-host").hidden = !diagram;
  if (!diagram) {
    const limit = `This page draws ${data.mostDrawnLayouts} of the cluster's ${counted(data.layouts.length, "layout")}`;
    add(holder, "p", { class: "limit" }, `${limit}, and not this host's. ${howToSeeAlone(host)}`);
    return;
  }
  holder.append(buildSvg(diagram));
  const marks = new Map(host.marks);
  for (const box of holder.querySelectorAll("[data-id]")) {
    if (marks.has(box.dataset.id)) box.classList.add(marks.get(box.dataset.id));
  }
  for (const box of holder.querySelectorAll(".gpu, .nic")) box.onclick = () => pick(box.dataset.id);

  // A GPU's twin in the ring is left to the pointer, so that the keyboard meets each device once.
  const devices = [...holder.querySelectorAll(".gpu:not(.twin), .nic")];
  for (const box of devices) {
    box.setAttribute("role", "button");
    box.setAttribute("aria-label", [box.dataset.id, marks.get(box.dataset.id)].filter(Boolean).join(", "));
  }
  moveByArrows(devices);
  bringIntoSight(holder, devices[0]);
}

function markHostDiagram(route) {
  const steps = (route?.steps ?? view.ends).filter((step) => step.host === view.host).map((step) => step.id);
  markBoxes(byId("diagram"), "on-route", steps);
  markBoxes(byId("diagram"), "pointed-at", [view.device]);
  markLines(byId("diagram"), route?.problem ? [] : steps);
}

/** Brings the device to which a finding has led into sight, or else the open host's name. */
function revealDevice() {
  const box = byId("diagram").querySelector(".pointed-at[tabindex]");
  byId("host").scrollIntoView();
  (box ?? byId("name")).focus();
}

/** Offers a diagram as a file, with its marks and its styles. */
function saveDiagram(holder, name) {
  const copy = holder.querySelector("svg").cloneNode(true);
  copy.prepend(buildSvg(["title", {}, name]), buildSvg(["style", {}, byId("diagram-style").textContent]));
  const file = new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = `${name}.svg`;
  link.click();
}
