"""What JupyterLab's debugger asks of a kernel."""

import itertools


class Debugger:
    def __init__(self, kernel):
        self.kernel, self._serials, self._seen = kernel, itertools.count(1), []

    def attempt(self, command, **arguments):
        serial = next(self._serials)
        request = {"type": "request", "seq": serial, "command": command, "arguments": arguments}
        response = self.kernel.ask("debug_request", "control", **request).content
        assert (response["request_seq"], response["command"]) == (serial, command)
        return response

    def ask(self, command, **arguments):
        response = self.attempt(command, **arguments)
        assert response["success"], response
        return response["body"]

    def attach(self):
        self.ask("initialize", adapterID="python", linesStartAt1=True, pathFormat="path")
        self.ask("attach")
        return self

    def break_at(self, code, *lines):
        source = {"path": self.ask("dumpCell", code=code)["sourcePath"]}
        wanted = [{"line": line} for line in lines]
        found = self.ask("setBreakpoints", source=source, breakpoints=wanted)["breakpoints"]
        assert [(each["line"], each["verified"]) for each in found] == [(n, True) for n in lines]
        return source["path"]

    def await_event(self, name):
        """The first of that name that has not been awaited."""

        def is_wanted(message):
            return message["content"].get("event") == name and message not in self._seen

        self._seen.append(self.kernel.await_message(None, is_wanted))
        return self._seen[-1]["content"]["body"]

    def await_stop(self):
        """Returns each frame's name and line."""
        self.thread = self.await_event("stopped")["threadId"]
        frames = self.ask("stackTrace", threadId=self.thread)["stackFrames"]
        self.frame = frames[0]["id"]
        return [(each["name"], each["line"]) for each in frames]

    def step(self, command):
        self.ask(command, threadId=self.thread)
        return self.await_stop()

    def go_on(self):
        self.ask("continue", threadId=self.thread)

    def list_locals(self):
        scope = self.ask("scopes", frameId=self.frame)["scopes"][0]
        return self.list_children(scope)

    def list_children(self, parent):
        found = self.ask("variables", variablesReference=parent["variablesReference"])
        return {
            each["name"]: each["value"] for each in found["variables"] if " " not in each["name"]
        }
