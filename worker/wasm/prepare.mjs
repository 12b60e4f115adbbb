// Runs on the host, for `redoubt prepare`. Pyodide's standard library comes as source, which each
// start would compile anew, so this writes a copy that has the bytecode too.
import fs from "node:fs";
import { pathToFileURL } from "node:url";

const folder = process.argv.at(-1);
const { loadPyodide } = await import(pathToFileURL(`${folder}/node_modules/pyodide/pyodide.mjs`));
const pyodide = await loadPyodide();
pyodide.runPython(`
import importlib.util, marshal, os, shutil, zipfile

home = os.path.dirname(os.__file__)
unchecked_header = importlib.util.MAGIC_NUMBER + bytes([1]) + bytes(11)
with zipfile.ZipFile(shutil.copy(home, "/stdlib.zip"), "a", zipfile.ZIP_DEFLATED) as archive:
    for name in archive.namelist():
        if name.endswith(".py"):
            code = compile(archive.read(name), f"{home}/{name}", "exec", dont_inherit=True)
            archive.writestr(name + "c", unchecked_header + marshal.dumps(code), compresslevel=1)
`);
fs.writeFileSync(`${folder}/stdlib.zip`, pyodide.FS.readFile("/stdlib.zip"));
