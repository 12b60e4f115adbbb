// Takes `redoubt serve` through each call with E2B's own client. Usage: node drive_e2b.mjs TRIAL
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Sandbox } from "@e2b/code-interpreter";

const CRASH = "import ctypes; ctypes.string_at(0)";

async function text(sandbox, code, options) {
  const execution = await sandbox.runCode(code, options);
  assert.equal(execution.error, undefined, execution.error?.traceback);
  return execution.text;
}

async function listed(query) {
  const pages = Sandbox.list({ query, limit: 1 });
  const found = [];
  while (pages.hasNext) found.push(...(await pages.nextItems()));
  return found.map((each) => each.sandboxId);
}

async function until(holds) {
  while (!(await holds())) await new Promise((done) => setTimeout(done, 50));
}

const trials = {
  async lifecycle(sandbox) {
    const other = await Sandbox.create({ metadata: { "a b": "c&d=%20" } });
    assert.deepEqual(await listed(), [other.sandboxId, sandbox.sandboxId]);
    assert.deepEqual(await listed({ metadata: { "a b": "c&d=%20" } }), [other.sandboxId]);
    await text(sandbox, "import os; rows = [os.urandom(4).hex()]; open('a', 'w').write('kept')");
    const first = await text(sandbox, "rows[0]");
    assert.deepEqual(await other.files.list("."), []);
    assert.equal(await other.kill(), true);
    assert.deepEqual([await other.isRunning(), await other.kill()], [false, false]);

    const [left, right] = await sandbox.fork({ count: 2 });
    await text(left, "rows.append(1); open('a', 'w').write('left')");
    assert.equal(await text(right, "len(rows), open('a').read()"), "(1, 'kept')");
    await Promise.all([left.kill(), right.kill()]);

    assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
    assert.deepEqual(await listed({ state: ["paused"] }), [sandbox.sandboxId]);
    await assert.rejects(sandbox.runCode("1"), /paused/);
    const again = await Sandbox.connect(sandbox.sandboxId);
    assert.equal(await text(again, "rows[0]"), first);
    assert.equal(await again.files.read("a"), "kept");
    assert.equal((await again.getInfo()).state, "running");
    await assert.rejects(Sandbox.connect("absent"), /not found/);
  },

  async lifetimes(sandbox) {
    const lifecycle = { onTimeout: "pause", autoResume: true };
    const napper = await Sandbox.create({ lifecycle });
    await text(napper, "n = 7");
    await Promise.all([sandbox.setTimeout(1000), napper.setTimeout(1000)]);
    await until(async () => (await listed({ state: ["running"] })).length === 0);
    assert.deepEqual(await listed(), [napper.sandboxId]);
    assert.equal(await text(napper, "n"), "7");
    await napper.kill();
  },

  async code(sandbox) {
    const shown = await sandbox.runCode(`
import matplotlib.pyplot as plt, pandas as pd, sys
print('née'); print('warned', file=sys.stderr)
plt.plot([1, 2]); plt.show()
data = [1, 2]; pd.DataFrame({'n': data})`);
    assert.deepEqual([shown.logs.stdout.join(""), shown.logs.stderr.at(-1)], ["née\n", "warned\n"]);
    assert.match(shown.results[0].png, /^iVBOR/);
    assert.match(shown.results[1].html, /<table/);
    assert.deepEqual([shown.results[1].isMainResult, shown.executionCount], [true, 1]);

    // It ends only if its output has come while it ran.
    const loop = "print('go', flush=True)\nwhile True: pass";
    const onStdout = () => Promise.reject(new Error("seen"));
    await assert.rejects(sandbox.runCode(loop, { onStdout, timeoutMs: 0 }), /seen/);
    assert.equal((await sandbox.runCode("1 / 0")).error.name, "ZeroDivisionError");
    assert.equal((await sandbox.runCode(`data.clear(); ${CRASH}`)).error.name, "InterpreterCrashed");
    await assert.rejects(sandbox.runCode("while True: pass", { timeoutMs: 300 }), /timed out/);
    assert.equal(await text(sandbox, "data"), "[1, 2]");

    const look = "import os; os.getenv('GREETING'), os.getenv('ONCE')";
    assert.equal(await text(sandbox, look, { envs: { ONCE: "1", GREETING: "x" } }), "('x', '1')");
    assert.equal(await text(sandbox, look), "('hi', None)");
    const bash = await sandbox.runCode("echo $GREETING; exit 3", { language: "bash" });
    assert.deepEqual([bash.logs.stdout, bash.error.value], [["hi\n"], "exit status 3"]);
  },

  async contexts(sandbox) {
    const context = await sandbox.createCodeContext({ cwd: "/home/user/in" });
    await text(sandbox, "n = 1");
    await text(sandbox, "n = 2\ndef f(): return n\nopen('a', 'w').write('x')", { context });
    await sandbox.runCode(CRASH, { context });
    assert.equal(await text(sandbox, "import asyncio; await asyncio.sleep(0, f())", { context }), "2");
    assert.equal(await text(sandbox, "n, open('in/a').read()"), "(1, 'x')");
    await sandbox.runCode("%%capture\nm = n", { context });
    assert.equal(await text(sandbox, "%%time\nm + n", { context }), "4");
    assert.equal(await text(sandbox, "import pickle; pickle.loads(pickle.dumps(f))()", { context }), "2");
    assert.equal((await sandbox.runCode("m")).error.name, "NameError");
    assert.equal((await sandbox.commands.run("cat ~/in/a; ls -A ~")).stdout, "xin\n");
    await sandbox.pause();
    await sandbox.connect();
    assert.equal(await text(sandbox, "f()", { context }), "2");
    await sandbox.restartCodeContext("default");
    assert.equal((await sandbox.runCode("n")).error.name, "NameError");
    assert.equal(await text(sandbox, "n", { context }), "2");
    await sandbox.restartCodeContext(context);
    assert.equal((await sandbox.runCode("n", { context })).error.name, "NameError");
    assert.deepEqual((await sandbox.listCodeContexts()).at(-1), context);
    await sandbox.removeCodeContext(context);
    await assert.rejects(sandbox.runCode("1", { context }), /no context/);
  },

  async files({ files }) {
    const large = randomBytes(9 << 20);
    await files.write("/home/user/deep/large.bin", new Blob([large]));
    assert.ok(large.equals(await files.read("deep/large.bin", { format: "bytes" })));
    await files.write([
      { path: "née 1.txt", data: "\r\n--a\r\n" },
      { path: "deep/empty", data: "" },
    ]);
    await files.write("packed", "zipped", { gzip: true });
    const read = await Promise.all(["née 1.txt", "~/deep/empty", "packed"].map((p) => files.read(p)));
    assert.deepEqual(read, ["\r\n--a\r\n", "", "zipped"]);
    assert.deepEqual([await files.makeDir("x/y"), await files.makeDir("x/y")], [true, false]);
    assert.equal((await files.rename("packed", "x/z")).size, 6);
    await files.remove("deep");
    assert.deepEqual([await files.exists("deep"), await files.exists("x/z")], [false, true]);
    assert.deepEqual(
      (await files.list("/home/user", { depth: 2 })).map((each) => `${each.type} ${each.name}`),
      ["file née 1.txt", "dir x", "dir y", "file z"],
    );
    assert.equal((await files.getInfo("/home/user")).type, "dir");
    await assert.rejects(files.read("absent"), { name: "FileNotFoundError" });
    await assert.rejects(files.write("/usr/a", ""), /Read-only/);
  },

  async commands(sandbox) {
    const { commands } = sandbox;
    const done = await commands.run("echo $GREETING $A $PWD; echo no >&2", { envs: { A: "b" }, cwd: "/tmp" });
    assert.deepEqual([done.stdout, done.stderr, done.exitCode], ["hi b /tmp\n", "no\n", 0]);
    await assert.rejects(commands.run("echo out; exit 3"), { exitCode: 3, stdout: "out\n" });
    assert.equal((await commands.run("head -c 5000000 /dev/zero")).stdout.length, 5000000);
    assert.equal((await commands.run("sleep 60 & echo left")).stdout, "left\n");

    const cat = await commands.run("cat", { background: true, stdin: true });
    const reader = await commands.connect(cat.pid);
    await commands.sendStdin(cat.pid, "typed");
    await cat.closeStdin();
    assert.deepEqual([(await cat.wait()).stdout, (await reader.wait()).stdout], ["typed", "typed"]);

    const server = await commands.run("python3 -u -m http.server 8000", { background: true });
    await until(() => server.stdout.includes("Serving"));
    const get = "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000').status";
    assert.equal(await text(sandbox, get), "200");
    assert.deepEqual((await commands.list()).map((each) => each.pid), [server.pid]);
    assert.equal(await server.kill(), true);
    await assert.rejects(server.wait(), { exitCode: -1 });
    assert.equal(await commands.kill(server.pid), false);

    await assert.rejects(commands.run("sleep 60", { timeoutMs: 200 }));
    await until(async () => (await commands.list()).length === 0);
    const sleeper = await commands.run("sleep 60", { background: true });
    await sandbox.runCode(CRASH);
    await assert.rejects(sleeper.wait(), /ended with the sandbox's Python/);
  },

  async refusals(sandbox) {
    await assert.rejects(Sandbox.create({ apiKey: "e2b_00" }), { name: "AuthenticationError" });
    await assert.rejects(Sandbox.create("mine"), /does not support templates/);
    await assert.rejects(Sandbox.create({ network: { allowOut: ["a.invalid"] } }), /"network"/);
    await assert.rejects(sandbox.getMetrics(), /does not support GET .*metrics/);
    await assert.rejects(sandbox.files.watchDir(".", () => {}), /does not support .*WatchDir/);
    await assert.rejects(sandbox.pty.create({ cols: 9, rows: 9, onData() {} }), /support terminals/);
    await assert.rejects(sandbox.runCode("1", { language: "r" }), /support the language r/);
    await assert.rejects(sandbox.fork({ count: 4 }), /at most 4 sandboxes/);
    await assert.rejects(sandbox.files.write("a", new Blob([Buffer.alloc(65 << 20)])), /64 MiB/);
  },
};

const sandbox = await Sandbox.create({ envs: { GREETING: "hi" } });
await trials[process.argv[2]](sandbox);
await sandbox.kill();
console.log("passed");
process.exit();
