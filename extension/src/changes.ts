/**
 * The held changes, with their diffs.
 *
 * The buttons are no commands of JupyterLab's, since an output can link to those. Each sends the
 * token of what it has shown, so a cell cannot swap a file between the look and the click.
 */

import { button, describeError, element } from "./dom";
import { Redoubt, Review } from "./kernel";

const MAX_CHANGES = 200;
const MAX_LINES = 2000;
const LINE_CLASSES: Record<string, string> = { "+": "rd-added", "-": "rd-removed" };

function drawDiff(text: string): HTMLElement {
  const lines = text.trimEnd().split("\n");
  const shown = lines
    .slice(0, MAX_LINES)
    .map((line) => element("div", LINE_CLASSES[line[0]] ?? "", line || " "));
  const rest = lines.length - MAX_LINES;
  const note = rest > 0 && `${rest} more lines: see \`redoubt changes diff\``;
  return element("pre", "rd-diff", ...shown, note);
}

export function drawChanges(redoubt: Redoubt, list: Review, done: () => void): HTMLElement {
  const problem = element("div", "rd-problem");

  function makeButtons(paths: string[], token: string): HTMLElement {
    const make = (label: string): HTMLElement =>
      button(paths.length ? label : `${label} all`, () =>
        redoubt
          .review(label.toLowerCase(), paths, token)
          .catch((error) => (problem.textContent = describeError(error)))
          .finally(done),
      );
    return element("div", "rd-row rd-buttons", make("Apply"), make("Discard"));
  }

  function drawOne(kind: string, path: string, conflict: string): HTMLElement {
    const badge = element("span", "rd-badge", conflict ? `${kind}, conflict` : kind);
    const summary = element("summary", "", element("span", "rd-name", path), " ", badge);
    const details = element("details", "rd-change", summary);
    details.ontoggle = async () => {
      if (!details.open) return;
      try {
        const { text, token } = await redoubt.review("diff", [path]);
        details.replaceChildren(summary, drawDiff(text), makeButtons([path], token));
      } catch (error) {
        problem.textContent = describeError(error);
      }
    };
    return details;
  }

  const count = list.listed.length / 3;
  const rows = Array.from({ length: Math.min(count, MAX_CHANGES) }, (_, n) =>
    drawOne(list.listed[3 * n], list.listed[3 * n + 1], list.listed[3 * n + 2]),
  );
  const end =
    count > MAX_CHANGES
      ? element("div", "rd-empty", `${count - MAX_CHANGES} more: see \`redoubt changes\``)
      : makeButtons([], list.token);
  return element("div", "", problem, ...rows, end);
}
