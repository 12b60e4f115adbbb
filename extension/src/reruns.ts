/** Shows the output of a cell that the kernel runs again in that cell's own place. */

import { ICodeCellModel } from "@jupyterlab/cells";
import { IOutput } from "@jupyterlab/nbformat";
import { Kernel, KernelMessage } from "@jupyterlab/services";

import { Model } from "./model";

const OUTPUTS = ["stream", "display_data", "execute_result", "error"];

function makeHook(model: Model): (message: KernelMessage.IIOPubMessage) => boolean {
  let target: ICodeCellModel | undefined;
  // The places of the outputs that have an id, which the kernel may update.
  const displays = new Map<string, [ICodeCellModel, number][]>();
  return (message) => {
    const { transient, ...content } = message.content as { transient?: { display_id?: string } };
    const id = transient?.display_id;
    const type: string = message.header.msg_type;
    if (type === "redoubt_rerun") {
      const { cell_id } = message.content as { cell_id?: string };
      const cells = model.panel.content.widgets.map((cell) => cell.model);
      target = cells.find((cell) => cell.id === cell_id && cell.type === "code") as ICodeCellModel;
      target?.outputs.clear();
      if (target) target.trusted = true;
    } else if (target && OUTPUTS.includes(type)) {
      const count = target.outputs.add({ ...content, output_type: type } as IOutput);
      if (id) displays.set(id, [...(displays.get(id) ?? []), [target, count - 1]]);
      return false;
    } else if (id && type === "update_display_data") {
      for (const [cell, index] of displays.get(id) ?? [])
        if (index < cell.outputs.length)
          cell.outputs.set(index, { ...content, output_type: "display_data" } as IOutput);
    } else if (target && KernelMessage.isClearOutputMsg(message)) {
      target.outputs.clear(message.content.wait);
      return false;
    }
    return true;
  };
}

export function routeReruns(model: Model): void {
  let watched: Kernel.IKernelConnection | undefined;

  function watch(connection: Kernel.IKernelConnection, sent: Kernel.IAnyMessageArgs): void {
    const { msg_type, msg_id } = sent.msg.header;
    // Its future is made only after this signal.
    if (sent.direction === "send" && msg_type === "execute_request")
      queueMicrotask(() => connection.registerMessageHook(msg_id, makeHook(model)));
  }

  model.changed.connect(() => {
    watched?.anyMessage.disconnect(watch);
    watched = model.redoubt?.connection;
    watched?.anyMessage.connect(watch);
  });
}
