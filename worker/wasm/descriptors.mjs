// Gives Python the descriptors of sandbox/init/child.h, each under its own number.
import fs from "node:fs";
import { receiveMessageOnPort } from "node:worker_threads";

export const [STDIN, STDOUT, STDERR, REQUESTS, RECORDS, ANSWERS, DEBUG, CRASH, PENDING, DRAINED] =
  Array(10).keys();
// The words that the threads share: a count of events, and a signal that Python has yet to take.
export const [BELL, INTERRUPT] = [0, 1];

const [POLLIN, POLLOUT] = [1, 4];
const PIPE_MODE = 0o010600;
const O_RDWR = 2;
// init may have measured the pipes before the first drain was asked for, but not before the second.
const DRAINS = 2;

// Ends Node as a crash ends a native Python.
export function die(error) {
  fs.writeSync(STDERR, `Pyodide has failed: ${error?.message ?? error}\n`);
  process.kill(process.pid, "SIGABRT");
}

export class Descriptors {
  #shared;
  #port;
  #inputs;
  #heard = 0;
  #drainsOwed = 0;

  constructor({ shared, port, inputs }) {
    this.#shared = shared;
    this.#port = port;
    this.#inputs = new Map(inputs.map((fd) => [fd, { pieces: [], hasEnded: false }]));
  }

  // Returns early if there has been input, a signal or a wake() since it last returned.
  wait(milliseconds) {
    if (!Atomics.load(this.#shared, INTERRUPT))
      Atomics.wait(this.#shared, BELL, this.#heard, milliseconds);
    this.#heard = Atomics.load(this.#shared, BELL);
  }

  wake() {
    Atomics.add(this.#shared, BELL, 1);
  }

  takeSignal() {
    return Atomics.exchange(this.#shared, INTERRUPT, 0);
  }

  // In place of the epoll set, which Node cannot ask. Nobody else writes to these pipes.
  hasPendingText() {
    return this.#drainsOwed > 0;
  }

  awaitDrain() {
    fs.readSync(DRAINED, Buffer.alloc(8));
    this.#drainsOwed--;
  }

  write(fd, bytes) {
    if (fd === STDOUT || fd === STDERR) this.#drainsOwed = DRAINS;
    return fs.writeSync(fd, bytes);
  }

  #isReadable(fd) {
    for (let letter; (letter = receiveMessageOnPort(this.#port)); ) {
      const input = this.#inputs.get(letter.message.fd);
      if (letter.message.bytes) input.pieces.push(letter.message.bytes);
      else input.hasEnded = true;
    }
    const input = this.#inputs.get(fd);
    return !input || input.hasEnded || input.pieces.length > 0;
  }

  // Returns the size, or null if a signal has come first.
  #read(fd, room) {
    while (!this.#isReadable(fd)) {
      if (Atomics.load(this.#shared, INTERRUPT)) return null;
      this.wait(Infinity);
    }
    const pieces = this.#inputs.get(fd)?.pieces;
    if (!pieces?.length) return 0;
    const size = Math.min(room.length, pieces[0].length);
    room.set(pieces[0].subarray(0, size));
    pieces[0] = pieces[0].subarray(size);
    if (!pieces[0].length) {
      pieces.shift();
      this.#port.postMessage(fd);
    }
    return size;
  }

  #listOperations({ FS, ERRNO_CODES }, fd) {
    const view = (heap, offset, size) => new Uint8Array(heap.buffer, heap.byteOffset + offset, size);
    const fail = (code) => {
      throw new FS.ErrnoError(ERRNO_CODES[code]);
    };
    const attempt = FS.filesystems.NODEFS.tryFSOperation;
    return {
      read: (_, ...room) => this.#read(fd, view(...room.slice(0, 3))) ?? fail("EINTR"),
      write: (_, ...bytes) => attempt(() => this.write(fd, view(...bytes.slice(0, 3)))),
      poll: () => (this.#inputs.has(fd) ? this.#isReadable(fd) && POLLIN : POLLOUT),
      getattr: () => ({ ...FS.stat("/dev/null"), mode: PIPE_MODE, ino: fd }),
    };
  }

  // Takes the numbers up to `last`.
  install(pyodide, last) {
    const { FS } = pyodide;
    const { node } = FS.lookupPath("/dev/null");
    for (let fd = STDIN; fd <= last; fd++) {
      const stream_ops = this.#listOperations(pyodide, fd);
      FS.createStream({ node, path: `pipe:[${fd}]`, flags: O_RDWR, position: 0, stream_ops }, fd);
    }
    const takeSignal = () => this.takeSignal();
    // Pyodide reads and then clears this word, which would lose a signal that came between.
    pyodide.setInterruptBuffer({
      get 0() {
        return takeSignal();
      },
      set 0(_) {},
    });
  }
}
