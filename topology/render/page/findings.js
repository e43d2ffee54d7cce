// The findings: their count in the header, the list of all, and those of the open host.

const MOST_HOSTS_NAMED = 8; // of one finding, until the reader asks for the rest

const howToSeeAlone = (host) => `For a page of this host alone, run gputopo show FILE --host ${host.name} --html F.`;

/** A list of findings is one stop of the Tab key, however long it is. */
const moveAmongFindings = (list) => moveByArrows([...list.querySelectorAll("a, button")]);

function addFinding(list, finding, hosts) {
  const item = add(list, "li", { class: finding.severity });
  add(item, "b", {}, finding.severity);
  const places = add(item, "span", { class: "places" });
  const addPlace = (host) => {
    const name = finding.device ? `${host.name}/${finding.device}` : host.name;
    places.append(" ");
    return addLinkTo(places, host, finding.part, name);
  };
  hosts.slice(0, MOST_HOSTS_NAMED).forEach(addPlace);
  const others = hosts.slice(MOST_HOSTS_NAMED);
  if (others.length) {
    const more = add(item, "button", {}, `and ${counted(others.length, "more host")}`);
    more.onclick = () => {
      const links = others.map(addPlace);
      more.remove();
      moveAmongFindings(list);
      links[0].focus();
    };
  }
  addMessage(item, ` ${finding.evidence}; ${finding.effect}. `);
  addMessage(add(item, "span", { class: "advice" }), `Try: ${finding.advice} [${finding.rule}]`);
}

function drawFindings() {
  const { totals, findings, unlisted, elsewhere, gaps } = data.health;
  byId("count").textContent = totals || "No findings";
  byId("count").className = findings[0]?.severity ?? "";
  for (const finding of findings) {
    const hosts = finding.hosts.map((number) => data.hosts[number]);
    addFinding(byId("findings"), finding, hosts);
  }
  moveAmongFindings(byId("findings"));
  if (!findings.length) add(byId("findings"), "li", {}, gaps.length ? "None in what could be checked." : "None.");

  const limits = [];
  if (unlisted) {
    const listed = findings.length.toLocaleString("en");
    limits.push(`This list stops at the gravest ${listed}, and leaves out ${counted(unlisted, "finding")}.`);
  }
  if (elsewhere) limits.push(`The cluster's other hosts have ${counted(elsewhere, "finding")}.`);
  if (limits.length) byId("findings-limit").textContent = `${limits.join(" ")} Run gputopo check for all.`;

  byId("gaps").hidden = !gaps.length;
  byId("gaps").querySelector("summary").textContent = `Not checked: ${counted(gaps.length, "thing")}`;
  for (const gap of gaps) addMessage(add(byId("gaps").querySelector("ul"), "li"), gap);
}

/** On the page of a single host, the list of all findings already is this. */
function drawOwnFindings(host) {
  const list = byId("own-findings");
  list.replaceChildren();
  if (data.hosts.length > 1) {
    for (const position of host.findings ?? []) addFinding(list, data.health.findings[position], [host]);
  }
  moveAmongFindings(list);
  const limit = `This page has no room for ${counted(host.unlisted ?? 0, "finding")} of this host.`;
  byId("own-limit").textContent = host.unlisted ? `${limit} ${howToSeeAlone(host)}` : "";
}
