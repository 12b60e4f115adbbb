/** The state of one notebook's kernel, read anew whenever that has been idle for a moment. */

import { NotebookPanel } from "@jupyterlab/notebook";
import { Kernel, KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

import { Redoubt, State } from "./kernel";

// So that cells which are run one after another never wait for it.
const LULL_MILLISECONDS = 250;
const CHANGING = ["execute_request", "comm_msg"];

export class Model {
  /** Null for another kind of kernel. */
  redoubt: Redoubt | null = null;
  state: State | null = null;
  readonly changed = new Signal<this, void>(this);
  private readonly running = new Set<string>();
  private timer = 0;

  constructor(readonly panel: NotebookPanel) {
    const { sessionContext } = panel;
    sessionContext.kernelChanged.connect(() => void this.connect());
    sessionContext.iopubMessage.connect((_, message) => this.noteMessage(message));
    sessionContext.statusChanged.connect((_, status) => this.noteStatus(status));
    void this.connect();
  }

  /** The `idle` of a request beside a cell would hide that the cell is running. */
  get isBusy(): boolean {
    return this.running.size > 0;
  }

  private async connect(): Promise<void> {
    const connection = this.panel.sessionContext.session?.kernel;
    this.redoubt = this.state = null;
    this.running.clear();
    this.changed.emit();
    if (!connection || (await connection.info).implementation !== "redoubt") return;
    if (connection !== this.panel.sessionContext.session?.kernel) return;
    this.redoubt = new Redoubt(connection);
    this.outdate();
  }

  private noteMessage(message: KernelMessage.IMessage): void {
    const { msg_type = "", msg_id = "" } = message.parent_header as Partial<KernelMessage.IHeader>;
    if (!KernelMessage.isStatusMsg(message) || !CHANGING.includes(msg_type)) return;
    if (message.content.execution_state === "busy") this.running.add(msg_id);
    else this.running.delete(msg_id);
    this.outdate();
  }

  private noteStatus(status: Kernel.Status): void {
    if (status.endsWith("restarting") || status === "dead") {
      this.running.clear();
      this.state = null;
      this.changed.emit();
    } else if (status === "idle" && !this.state) {
      this.outdate();
    }
  }

  outdate(): void {
    window.clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.read().catch(console.warn), LULL_MILLISECONDS);
  }

  private async read(): Promise<void> {
    const { redoubt } = this;
    if (!redoubt || this.panel.isDisposed || this.isBusy) return;
    const state = await redoubt.readState();
    if (redoubt !== this.redoubt) return;
    this.state = state;
    this.changed.emit();
  }
}
