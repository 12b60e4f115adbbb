/** The side panel, for the notebook that is in front. */

import { Widget } from "@lumino/widgets";

import { drawChanges } from "./changes";
import { button, Child, describeError, element } from "./dom";
import { drawGraph } from "./graph";
import { Redoubt, State, Variable } from "./kernel";
import { Model } from "./model";

export interface Subject {
  model: Model;
  run: (words: string) => unknown;
}

class Section {
  readonly node: HTMLElement;
  private readonly body = element("div", "rd-body");

  constructor(
    title: string,
    private readonly nothing: string,
  ) {
    const details = element("details", "rd-section", element("summary", "", title), this.body);
    details.open = true;
    details.dataset.section = title;
    this.node = details;
  }

  show(...children: Child[]): void {
    const content = element("div", "", ...children);
    this.body.replaceChildren(content.firstChild ? content : element("div", "rd-empty", this.nothing));
  }
}

function spellSize(bytes: number): string {
  return bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}

function drawMemory({ memory, memory_limit: limit }: State): Child[] {
  const bar = element("progress", "rd-memory");
  [bar.max, bar.value] = [limit || 1, memory];
  const text = `Python takes ${spellSize(memory)}${limit ? ` of ${spellSize(limit)}` : ""}`;
  return memory ? [element("div", "rd-row", text), limit > 0 && bar] : [];
}

function drawVariable(name: string, state: string, text: string): HTMLElement {
  const row = element(
    "div",
    "rd-row rd-variable",
    element("span", "rd-name", name),
    element("span", "rd-text rd-faint", text),
    element("span", `rd-badge rd-is-${state}`, state),
  );
  row.title = text;
  return row;
}

function drawVariables(variables: Variable[], lost: string[]): HTMLElement[] {
  const known = variables
    .filter(({ name }) => !lost.includes(name))
    .map(({ name, type, value, stale, waiting }) =>
      drawVariable(
        name,
        stale ? "stale" : waiting ? "waiting" : "alive",
        [type, value].filter(Boolean).join(" = "),
      ),
    );
  return [...lost.map((name) => drawVariable(name, "lost", "")), ...known.reverse()];
}

export class Panel extends Widget {
  private subject: Subject | null = null;
  private changesToken = "";
  private readonly memory = new Section("Memory", "No cell has run yet.");
  private readonly changes = new Section("Held changes", "No change waits for your review.");
  private readonly variables = new Section("Variables", "None yet.");
  private readonly snapshots = new Section("Snapshots", "");
  private readonly graph = new Section("Dependencies", "No cell has run yet.");
  private readonly sections = element(
    "div",
    "",
    ...[this.memory, this.changes, this.variables, this.snapshots, this.graph].map((s) => s.node),
  );
  private readonly absent = element("div", "rd-empty", "No notebook on Redoubt is in front.");

  constructor() {
    super();
    this.id = "redoubt-panel";
    this.addClass("rd-panel");
    this.node.append(this.absent, this.sections);
  }

  follow(subject: Subject | null): void {
    this.subject?.model.changed.disconnect(this.update, this);
    this.subject?.model.panel.content.activeCellChanged.disconnect(this.showGraph, this);
    this.subject = subject;
    this.forget();
    subject?.model.changed.connect(this.update, this);
    subject?.model.panel.content.activeCellChanged.connect(this.showGraph, this);
    this.update();
  }

  private forget(): void {
    this.changesToken = "";
    this.changes.show();
    this.variables.show();
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected onUpdateRequest(): void {
    const { subject } = this;
    const [state, redoubt] = [subject?.model.state, subject?.model.redoubt];
    this.sections.hidden = !state;
    this.absent.hidden = Boolean(state);
    if (!state) this.forget();
    if (!this.isVisible || !subject || !state || !redoubt) return;
    this.memory.show(...drawMemory(state));
    this.showSnapshots(subject, state);
    this.showGraph();
    if (!subject.model.isBusy) this.showAsked(subject, state, redoubt).catch(console.warn);
  }

  private async showAsked(subject: Subject, state: State, redoubt: Redoubt): Promise<void> {
    const { names, omitted } = await redoubt.listVariables();
    const list = await redoubt.review("list").catch(describeError);
    if (subject !== this.subject) return;
    const more = omitted.names > 0 && element("div", "rd-empty", `and ${omitted.names} more`);
    this.variables.show(...drawVariables(names, state.lost), more);
    if (typeof list === "string") {
      this.changes.show(element("div", "rd-empty", list));
    } else if (list.token !== this.changesToken) {
      // Not anew otherwise, so that a diff stays open.
      this.changesToken = list.token;
      const done = (): void => subject.model.outdate();
      this.changes.show(list.listed.length > 0 && drawChanges(redoubt, list, done));
    }
  }

  private showSnapshots({ run }: Subject, state: State): void {
    const rows = state.snapshots.map((name) =>
      element(
        "div",
        "rd-row",
        element("span", "rd-name rd-text", name),
        button("Roll back", () => run(`rollback ${name}`)),
      ),
    );
    const take = button("Take a snapshot", () => run("snapshot"));
    this.snapshots.show(...rows, element("div", "rd-row rd-buttons", take));
  }

  private showGraph(): void {
    const notebook = this.subject?.model.panel.content;
    const cells = this.subject?.model.state?.cells ?? [];
    if (!notebook || !this.isVisible) return;
    const select = (id: string): void => {
      const index = notebook.widgets.findIndex((cell) => cell.model.id === id);
      if (index < 0) return;
      notebook.activeCellIndex = index;
      void notebook.scrollToItem(index);
    };
    const selected = notebook.activeCell?.model.id ?? "";
    this.graph.show(cells.length > 0 && drawGraph(cells, selected, select));
  }
}
