/** Marks the cells that are stale, and those that the selected one is tied to. */

import { Cell } from "@jupyterlab/cells";

import { button } from "./dom";
import { CellState } from "./kernel";
import { Model } from "./model";

/** All that can be reached from `start`, without itself. */
function reach(start: string, links: Map<string, string[]>): Set<string> {
  const found = new Set(links.get(start));
  for (const id of found) links.get(id)?.forEach((next) => found.add(next));
  found.delete(start);
  return found;
}

export function findRelatives(cells: CellState[], id: string): [Set<string>, Set<string>] {
  const users = new Map<string, string[]>(cells.map((cell) => [cell.id, []]));
  for (const cell of cells) cell.needs.forEach((need) => users.get(need)?.push(cell.id));
  return [reach(id, new Map(cells.map((cell) => [cell.id, cell.needs]))), reach(id, users)];
}

export function markMargins(model: Model, refresh: () => unknown): void {
  const notebook = model.panel.content;
  const buttons = new WeakMap<Cell, HTMLElement>();

  function markStale(cell: Cell, isStale: boolean): void {
    cell.toggleClass("rd-stale", isStale);
    if (!isStale) {
      buttons.get(cell)?.remove();
      buttons.delete(cell);
    } else if (!buttons.has(cell)) {
      const made = button("↻ stale", refresh);
      made.classList.add("rd-refresh");
      made.title = "This result is out of date. Click to run the stale cells again.";
      buttons.set(cell, cell.node.appendChild(made));
    }
  }

  function mark(): void {
    const stale = new Set(model.state?.stale_cells);
    const selected = notebook.activeCell?.model.id ?? "";
    const [needed, users] = findRelatives(model.state?.cells ?? [], selected);
    for (const cell of notebook.widgets) {
      markStale(cell, stale.has(cell.model.id));
      cell.toggleClass("rd-needed", needed.has(cell.model.id));
      cell.toggleClass("rd-user", users.has(cell.model.id));
    }
  }

  model.changed.connect(mark);
  notebook.activeCellChanged.connect(mark);
}
