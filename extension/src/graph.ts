/** The cells in the order in which they ran, with an arc to each from those that it has read. */

import { element } from "./dom";
import { CellState } from "./kernel";
import { findRelatives } from "./margins";

const SVG = "http://www.w3.org/2000/svg";
// In pixels, as in the style sheet.
const ROW = 22;
const WIDTH = 44;

export function drawGraph(
  cells: CellState[],
  selected: string,
  select: (id: string) => void,
): HTMLElement {
  const rows = new Map(cells.map((cell, row) => [cell.id, row]));
  const [needed, users] = findRelatives(cells, selected);
  const arcs = document.createElementNS(SVG, "svg");
  arcs.setAttribute("width", String(WIDTH));
  arcs.setAttribute("height", String(cells.length * ROW));
  const lines = cells.map((cell, row) => {
    for (const need of cell.needs) {
      const from = rows.get(need);
      if (from === undefined) continue;
      const [top, bottom] = [(from + 0.5) * ROW, (row + 0.5) * ROW];
      const x = WIDTH - Math.min(10 + 8 * Math.abs(row - from), 1.25 * WIDTH);
      const arc = arcs.appendChild(document.createElementNS(SVG, "path"));
      arc.setAttribute("d", `M${WIDTH} ${top}C${x} ${top} ${x} ${bottom} ${WIDTH} ${bottom}`);
      if (cell.id === selected) arc.classList.add("rd-needed");
      if (need === selected) arc.classList.add("rd-user");
    }
    const title = element("span", "rd-text", `[${cell.execution}] ${cell.title}`);
    const badge = cell.status && element("span", `rd-badge rd-is-${cell.status}`, cell.status);
    const line = element("button", "rd-row rd-node", title, badge);
    line.classList.toggle("rd-selected", cell.id === selected);
    line.classList.toggle("rd-needed", needed.has(cell.id));
    line.classList.toggle("rd-user", users.has(cell.id));
    line.onclick = () => select(cell.id);
    return line;
  });
  return element("div", "rd-graph", arcs, element("div", "rd-nodes", ...lines));
}
