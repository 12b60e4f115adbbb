/** Redoubt's own requests. docs/jupyterlab.md has their form. */

import { Kernel, KernelMessage } from "@jupyterlab/services";

export interface CellState {
  id: string;
  execution: number;
  title: string;
  status: string;
  /** The cells whose results it has read. */
  needs: string[];
}

export interface State {
  cells: CellState[];
  stale_cells: string[];
  lost: string[];
  /** The names from before a restart. */
  offered: string[];
  snapshots: string[];
  memory: number;
  memory_limit: number;
  can_undo: boolean;
  can_redo: boolean;
}

export interface Variable {
  name: string;
  type: string | null;
  value: string | null;
  stale?: true;
  waiting?: true;
}

export interface Review {
  text: string;
  /** A kind, a path and a mark of conflict for each change. */
  listed: string[];
  failures: string[];
  /** It stands for the changes as they are, and an action is refused once they differ. */
  token: string;
}

const CONTEXT_BUDGET = 200_000;

export class Redoubt {
  constructor(readonly connection: Kernel.IKernelConnection) {}

  private async ask<T>(type: string, content: object): Promise<T> {
    const { clientId: session, username } = this.connection;
    const options = { msgType: type, channel: "shell", session, username, content };
    // Its types know only Jupyter's own requests.
    const message = KernelMessage.createMessage<KernelMessage.IInfoRequestMsg>(options as never);
    const reply = await this.connection.sendShellMessage(message, true).done;
    const answer = reply.content as { status: string; evalue?: string };
    if (answer.status !== "ok") throw new Error(answer.evalue ?? answer.status);
    return answer as T;
  }

  readState(): Promise<State> {
    return this.ask("redoubt_state_request", {});
  }

  /** It restores none, and runs no code of theirs. */
  async listVariables(): Promise<{ names: Variable[]; omitted: { names: number } }> {
    const content = { budget: CONTEXT_BUDGET };
    return (await this.ask<{ context: never }>("redoubt_context_request", content)).context;
  }

  async review(action: string, paths: string[] = [], token = ""): Promise<Review> {
    const review = await this.ask<Review>("redoubt_changes_request", { action, paths, token });
    if (review.failures.length) throw new Error(review.failures.join("\n"));
    return review;
  }

  /** Runs a `%redoubt` outside the history, and returns what it has said. */
  async command(words: string): Promise<string> {
    const content = { code: `%redoubt ${words}`, store_history: false, stop_on_error: false };
    const future = this.connection.requestExecute(content);
    let text = "";
    future.onIOPub = (message) => {
      if (KernelMessage.isStreamMsg(message)) text += message.content.text;
    };
    const reply = (await future.done).content;
    if (reply.status === "error") throw new Error(reply.evalue);
    return text.replaceAll("[redoubt] ", "").trim();
  }
}
