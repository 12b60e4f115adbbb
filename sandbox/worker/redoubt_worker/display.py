"""display() and the result of a cell."""

from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher

from . import channel, streams
from .encoding import Json
from .publishing import Hooks, Publisher


class KernelDisplayPublisher(Publisher, DisplayPublisher):
    _hooks = Hooks()

    def publish(
        self,
        data: Json,
        metadata: Json | None = None,
        *unused: object,
        transient: Json | None = None,
        update: bool = False,
        **ignored: object,
    ) -> None:
        streams.flush()
        self._validate_data(data, metadata or {})
        self._hooks.publish(
            "update_display_data" if update else "display_data",
            {"data": data, "metadata": metadata or {}, "transient": transient or {}},
        )

    def clear_output(self, wait: bool = False) -> None:
        streams.flush()
        self._hooks.publish("clear_output", {"wait": wait})


class KernelDisplayHook(Publisher, DisplayHook):
    _hooks = Hooks()
    count = 0  # the kernel's, which it has also announced in execute_input
    formatting = False

    def compute_format_data(self, result: object) -> Any:
        if channel.in_forked_child():
            return {}, {}
        self.formatting = True
        try:
            return super().compute_format_data(result)  # type: ignore[no-untyped-call, unused-ignore]
        finally:
            self.formatting = False

    def write_output_prompt(self) -> None:
        """The client draws the prompt."""

    def write_format_data(self, format_dict: Json, md_dict: Json | None = None) -> None:
        streams.flush()
        content = {"execution_count": self.count, "data": format_dict, "metadata": md_dict or {}}
        self._hooks.publish("execute_result", content)

    def finish_displayhook(self) -> None:
        self._is_active = False
