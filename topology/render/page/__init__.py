"""One self-contained HTML page. Python works out what it says and draws, and embeds that as JSON for its scripts."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files

from topology.model.document import Topology
from topology.render.diagram.drawing import style_sheet
from topology.render.page.data import page_data

# They are joined into one script, and so share their names.
_SCRIPTS = ("elements", "address", "routes", "diagrams", "findings", "cluster", "heat", "host", "measured", "start")

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src '{digest}'">
<title>gputopo</title>
<style>{style}</style>
<style id="diagram-style">{diagram_style}</style>
<header><div><h1 id="headline"></h1><p id="network"></p></div><p id="count"></p></header>
<main>
<noscript>This page needs JavaScript. <code>gputopo show --svg</code> writes a diagram that does not.</noscript>
<section id="health">
  <h2>Findings</h2>
  <ul id="findings" class="findings"></ul>
  <p id="findings-limit" class="limit"></p>
  <details id="gaps"><summary></summary><ul></ul></details>
</section>
<section id="cluster">
  <div class="bar">
    <h2>Cluster</h2>
    <span id="matches" role="status"></span>
    <input id="search" type="search" placeholder="Find a host or leaf  ( / )" aria-label="Find a host or leaf">
    <button id="save-fabric">Save as SVG</button>
  </div>
  <div id="fabric" class="scrolls"></div>
  <div id="hosts" role="group" aria-label="Hosts"></div>
  <p id="legend" class="hint"></p>
</section>
<section id="host">
  <div class="bar"><h2 id="name" tabindex="-1"></h2><button id="save-host">Save as SVG</button></div>
  <p id="bad-address" class="limit"></p>
  <dl id="about"></dl>
  <ul id="own-findings" class="findings"></ul>
  <p id="own-limit" class="limit"></p>
  <p id="route" role="status"></p>
  <div class="side-by-side">
    <div id="diagram" class="scrolls"></div>
    <div id="rates"><h3>Bandwidth, GB/s in one direction</h3><div id="heat" class="scrolls"></div>
      <p id="heat-legend" class="hint"></p></div>
  </div>
  <div class="side-by-side"><div id="gpus" class="scrolls"></div><div id="nics" class="scrolls"></div></div>
</section>
<section id="measured">
  <h2>Measured</h2>
  <div class="side-by-side">
    <div><div id="slowest" class="scrolls"></div><p id="slowest-limit" class="hint"></p></div>
    <dl id="readings"></dl>
  </div>
</section>
</main>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""


def chunks(t: Topology, host_name: str | None = None) -> Iterator[str]:
    """The text of the page. With a name it has that host alone, with what the whole cluster shows about it."""
    folder = files(__package__)
    script = '"use strict";\n' + "\n".join(folder.joinpath(f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    digest = "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With "<" escaped, no name in the data can end the script element.
    data = json.dumps(page_data(t, host_name), separators=(",", ":")).replace("<", "\\u003c")
    style = folder.joinpath("page.css").read_text("utf-8")
    yield _PAGE.format(digest=digest, style=style, diagram_style=style_sheet(), data=data, script=script)
