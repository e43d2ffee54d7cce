// Draws the page, and keeps it in step with the view.

let drawnHost = null;

/** A host is drawn anew only when another is opened, so that picking a device does not move the keyboard's focus. */
function showView() {
  if (view.host !== drawnHost) {
    drawnHost = view.host;
    drawHost(view.host);
    markOpenCell(view.host);
  }
  const route = view.ends.length === 2 ? routeBetween(...view.ends) : null;
  byId("route").textContent = describeRoute(route);
  markHostDiagram(route);
  markFabric(route);
  const complaint = `The address names ${view.unknown.join(" and ")}, which this page does not have.`;
  byId("bad-address").textContent = view.unknown.length ? complaint : "";
}

function onShortcut(event) {
  if (event.target === byId("search") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "/" && !byId("search").hidden) {
    byId("search").focus();
    event.preventDefault();
  } else if (event.key === "Escape" && view.ends.length) {
    go({ ends: [] });
  }
}

document.title = data.headline;
byId("headline").textContent = data.headline;
byId("network").textContent = data.network ? `Network: ${data.network}` : "";
drawFindings();
drawCluster();
drawMeasured();
followAddress();
if (view.device) revealDevice();

window.onhashchange = followAddress;
document.onkeydown = onShortcut;
byId("search").oninput = (event) => search(event.target.value);
byId("search").onkeydown = (event) => {
  if (event.key === "Enter" && search(event.target.value)) revealDevice();
};
byId("save-fabric").onclick = () => saveDiagram(byId("fabric"), "fabric");
byId("save-host").onclick = () => saveDiagram(byId("diagram"), view.host.name);
