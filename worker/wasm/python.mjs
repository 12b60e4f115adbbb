// The thread that runs Python. It loads Pyodide, fits it to the sandbox, and calls redoubt_wasm.py.
import fs from "node:fs";
import { format } from "node:util";
import { parentPort, workerData } from "node:worker_threads";

import { DRAINED, Descriptors, RECORDS, STDERR, STDOUT, die } from "./descriptors.mjs";
import { mountFolders } from "./folders.mjs";

const PYTHON_FAILED_TO_END = 120;

const { once = false, runtime, place, library = [], words, umask } = workerData;
const descriptors = new Descriptors(workerData);

// The main thread ends the process, and nothing more may run here meanwhile.
function halt() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

function exit(status) {
  parentPort.postMessage(status);
  halt();
}

// C's exit() arrives as an exception too.
function onFatalError(error) {
  if (Number.isInteger(error?.status)) exit(error.status);
  die(error);
  halt();
}

// A thread's own console needs the event loop, which Python never returns to.
function redirectConsole() {
  for (const [name, fd] of Object.entries({ log: STDOUT, warn: STDERR, error: STDERR }))
    console[name] = (...values) => void descriptors.write(fd, `${format(...values)}\n`);
}

// Emscripten's are WebSockets, which need that loop too, and would hang.
function refuseSockets({ FS, ERRNO_CODES, _module }) {
  _module.SOCKFS.createSocket = () => {
    throw new FS.ErrnoError(ERRNO_CODES.ENETDOWN);
  };
}

async function load() {
  const { loadPyodide } = await import(`${runtime}/node_modules/pyodide/pyodide.mjs`);
  const pyodide = await loadPyodide({
    stdLibURL: `${runtime}/stdlib.zip`,
    env: { ...process.env, PYTHONPATH: "", PYTHONINSPECT: "", PYTHONUNBUFFERED: "1" },
  });
  pyodide._api.fatal_error = onFatalError;
  return pyodide;
}

function run(pyodide) {
  const libraries = library.filter(fs.existsSync).map((path) => fs.realpathSync(path));
  mountFolders(pyodide.FS, [...place, ...libraries], umask);
  refuseSockets(pyodide);
  descriptors.install(pyodide, once ? RECORDS : DRAINED);
  pyodide.registerJsModule("redoubt_host", { descriptors });
  const own = new URL(".", import.meta.url).pathname;
  pyodide.pyimport("sys").path.insert(0, own);
  const { PYTHONPATH: search } = process.env;
  const options = { once, libraries, words, search, folder: process.cwd() };
  const status = pyodide.pyimport("redoubt_wasm").main(JSON.stringify(options));
  // This runs the exit handlers, and flushes the files that are still open.
  return pyodide._module._Py_FinalizeEx() < 0 ? PYTHON_FAILED_TO_END : status;
}

redirectConsole();
await load().then(run).then(exit, onFatalError);
