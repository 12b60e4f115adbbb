// Makes the calls of a plan with the official TypeScript client, and prints what it got.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { server, steps } = JSON.parse(process.argv[2]);
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(new StdioClientTransport(server));

const seen = { version: client.getNegotiatedProtocolVersion(), results: [], progress: [] };
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
const onprogress = (report) => seen.progress.push(report);
for (const [name, values] of steps) {
  seen.results.push(await client.callTool({ name, arguments: values }, { onprogress }));
}
await client.close();
console.log(JSON.stringify(seen));
