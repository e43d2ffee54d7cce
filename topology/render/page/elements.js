// The embedded data, and what all parts of the page are built with. Names only ever become text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const hostsByName = new Map(data.hosts.map((host) => [host.name, host]));

const layoutOf = (host) => data.layouts[host.layout];
const devicesOf = (host) => [...layoutOf(host).gpus, ...layoutOf(host).nics];
const switchName = (number) => data.fabric.switches[number];

/** What a table has under a name from the document, which may be one that every object has, as "constructor". */
const lookUp = (table, name) => (table && Object.hasOwn(table, name) ? table[name] : undefined);

/** A rate to three digits, or whole from 1,000 on. An unknown one is "?". */
function figure(rate) {
  if (!rate) return "?";
  return rate < 1000 ? String(Number(rate.toPrecision(3))) : Math.round(rate).toLocaleString("en");
}

/** A number and its noun: "1 host", "1,024 hosts". */
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Makes an HTML element, as the last child of `parent`. */
function add(parent, tag, attributes = {}, text = "") {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

/** Appends a message, with what it has between backticks set as code. */
function addMessage(parent, message) {
  message.split(/`([^`]+)`/).forEach((piece, position) => {
    if (position % 2) add(parent, "code", {}, piece);
    else parent.append(piece);
  });
}

/** Fills a <dl> from rows of a label and a line. Lines with the same label share it. */
function fillPairs(list, rows) {
  list.replaceChildren();
  let pair = null;
  for (const [label, line] of rows) {
    if (pair?.firstChild.textContent === label) {
      pair.lastChild.append(`; ${line}`);
    } else {
      pair = add(list, "div");
      add(pair, "dt", {}, label);
      add(pair, "dd", {}, line);
    }
  }
}

/** Adds a table that has only its head so far. */
function addTable(parent, headings) {
  const table = add(parent, "table", { class: "list" });
  const head = add(table, "tr");
  for (const heading of headings) add(head, "th", { scope: "col" }, heading);
  return table;
}

/** Makes one of `items` the only one at which the Tab key stops. */
function stopTabAt(items, chosen) {
  for (const item of items) {
    if (item === chosen) item.setAttribute("tabindex", 0);
    else if (item.getAttribute("tabindex") !== "-1") item.setAttribute("tabindex", -1);
  }
}

/** Makes many items one stop of the Tab key, among which the arrow keys move. A row has `columns` of them. */
function moveByArrows(items, columns = 1) {
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
  stopTabAt(items, items[0]);
  items.forEach((item, position) => {
    item.onkeydown = (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      const ends = { Home: 0, End: items.length - 1 };
      const next = items[ends[event.key] ?? position + steps[event.key]];
      if (next) {
        stopTabAt(items, next);
        next.focus();
      } else if (event.key === "Enter" || event.key === " ") {
        item.dispatchEvent(new MouseEvent("click", { cancelable: true }));
      } else {
        return;
      }
      event.preventDefault();
    };
  });
}
