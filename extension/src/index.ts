/** Gives each notebook its marks, buttons and banner, and JupyterLab the side panel. */

import { ILayoutRestorer, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import { LabIcon, redoIcon, ToolbarButton, undoIcon } from "@jupyterlab/ui-components";

import { Banner } from "./banner";
import { markMargins } from "./margins";
import { Model } from "./model";
import { Panel, Subject } from "./panel";
import { routeReruns } from "./reruns";

const ICON = new LabIcon({
  name: "redoubt:tower",
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path class="jp-icon3" ' +
    'fill="#616161" d="M4 3h4v3h2V3h4v3h2V3h4v7l-2 2v9h-4v-5h-4v5H6v-9l-2-2z"/></svg>',
});

function equip(notebook: NotebookPanel): Subject {
  const model = new Model(notebook);
  const banner = new Banner(model);
  const run = (words: string): Promise<void> => banner.run(words);
  markMargins(model, () => run("refresh"));
  routeReruns(model);
  for (const [word, icon, tooltip] of [
    ["redo", redoIcon, "Redo: reverse the last undo of a run"],
    ["undo", undoIcon, "Undo the last run that changed variables or files"],
  ] as const) {
    const made = new ToolbarButton({ icon, tooltip, onClick: () => void run(word) });
    made.addClass(`rd-${word}`);
    made.hide();
    const name = `redoubt-${word}`;
    if (!notebook.toolbar.insertAfter("restart-and-run", name, made))
      notebook.toolbar.addItem(name, made);
    model.changed.connect(() => {
      made.setHidden(!model.redoubt);
      made.enabled = Boolean(model.state?.[`can_${word}`]);
    });
  }
  return { model, run };
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: "jupyterlab-redoubt:plugin",
  description: "Shows the state of a Redoubt kernel.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ILayoutRestorer],
  activate(app, notebooks: INotebookTracker, restorer: ILayoutRestorer | null) {
    const subjects = new WeakMap<NotebookPanel, Subject>();
    const find = (notebook: NotebookPanel): Subject => {
      const subject = subjects.get(notebook) ?? equip(notebook);
      subjects.set(notebook, subject);
      return subject;
    };
    const panel = new Panel();
    panel.title.icon = ICON;
    panel.title.caption = "Redoubt";
    app.shell.add(panel, "right", { rank: 500 });
    restorer?.add(panel, panel.id);
    notebooks.widgetAdded.connect((_, notebook) => find(notebook));
    notebooks.currentChanged.connect((_, notebook) => panel.follow(notebook && find(notebook)));
  },
};

export default plugin;
