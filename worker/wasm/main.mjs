// The command of init on the back end wasm; sandbox/backends/wasm.c writes its arguments.
//
// Python blocks the thread that it runs on, and Node hears of signals and input only on a main
// thread that is free. So Python has a thread of its own, python.mjs, and this one listens for it.
import net from "node:net";
import { parseArgs } from "node:util";
import { MessageChannel, Worker } from "node:worker_threads";

import { ANSWERS, BELL, INTERRUPT, REQUESTS, STDIN, die } from "./descriptors.mjs";

// Python's C recursion runs on this stack, and has to meet its own limit first.
const STACK_MIB = 64;
const SIGINT = 2;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    once: { type: "boolean" },
    runtime: { type: "string" },
    place: { type: "string", multiple: true },
    library: { type: "string", multiple: true },
  },
});
const inputs = values.once ? [STDIN, REQUESTS] : [REQUESTS, ANSWERS];
const shared = new Int32Array(new SharedArrayBuffer(8));
const { port1: port, port2: theirs } = new MessageChannel();

function ring() {
  Atomics.add(shared, BELL, 1);
  Atomics.notify(shared, BELL);
}

// One piece at a time, so that input which Python does not read stays outside its memory.
function listen(fd) {
  const pipe = new net.Socket({ fd, readable: true, writable: false });
  const pass = (bytes) => {
    pipe.pause();
    port.postMessage({ fd, bytes });
    ring();
  };
  return pipe.on("data", pass).on("end", () => pass(null));
}

process.on("SIGINT", () => {
  Atomics.store(shared, INTERRUPT, SIGINT);
  ring();
});
const pipes = new Map(inputs.map((fd) => [fd, listen(fd)]));
port.on("message", (fd) => pipes.get(fd).resume());

new Worker(new URL("python.mjs", import.meta.url), {
  workerData: { ...values, words: positionals, inputs, shared, port: theirs, umask: process.umask() },
  transferList: [theirs],
  resourceLimits: { stackSizeMb: STACK_MIB },
  // Or Node would open its own streams on fds 1 and 2, and make those non-blocking.
  stdout: true,
  stderr: true,
})
  .on("message", (status) => process.exit(status))
  .on("error", die);
