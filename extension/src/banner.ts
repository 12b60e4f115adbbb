/** A line above a notebook: the offer after a restart, and what a button has done. */

import { Widget } from "@lumino/widgets";

import { button, Child, describeError, element } from "./dom";
import { Model } from "./model";

const MAX_NAMES = 5;
const HEIGHT = "34px";

export class Banner extends Widget {
  private isOffering = false;
  private hasOffered = false;

  constructor(private readonly model: Model) {
    super();
    this.addClass("rd-banner");
    this.node.style.minHeight = HEIGHT;
    this.hide();
    model.panel.contentHeader.addWidget(this);
    model.changed.connect(() => this.offer());
  }

  private say(text: string, ...more: Child[]): void {
    const line = element("span", "rd-banner-text", text);
    line.title = text;
    const close = button("Dismiss", () => this.hide());
    this.node.replaceChildren(element("div", "rd-row", line, ...more, close));
    this.isOffering = false;
    this.setHidden(!text);
  }

  private offer(): void {
    const names = this.model.state?.offered ?? [];
    if (!this.model.state) this.hasOffered = false;
    if (!names.length && this.isOffering) this.hide();
    if (!names.length || this.hasOffered) return;
    const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
    this.say(
      `Your variables from before the restart are kept: ${names.slice(0, MAX_NAMES).join(", ")}${more}.`,
      button("Bring them back", () => this.run("restore")),
    );
    this.isOffering = this.hasOffered = true;
  }

  /** A `%redoubt`. */
  async run(words: string): Promise<void> {
    try {
      const text = (await this.model.redoubt?.command(words)) ?? "";
      // The cells themselves show that.
      this.say(text.endsWith("Stale: none") ? "" : text);
    } catch (error) {
      this.say(describeError(error));
    }
  }
}
