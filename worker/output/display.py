"""display() and the result of a cell."""

from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher

from ..protocol import channel
from ..protocol.encoding import Json
from . import images, streams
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
            {
                "data": images.fit_bundle(data),
                "metadata": metadata or {},
                "transient": transient or {},
            },
        )

    def clear_output(self, wait: bool = False) -> None:
        streams.flush()
        self._hooks.publish("clear_output", {"wait": wait})


class KernelDisplayHook(Publisher, DisplayHook):
    _hooks = Hooks()
    count = 0  # the kernel's, which it has also announced in execute_input
    formatting = False
    keeps_results = True
    stored: list[int] = []  # noqa: RUF012 - the N of each Out[N] of this cell; set anew for each
    replayed_source: str | None = None

    def quiet(self) -> bool:
        """IPython looks for the semicolon in the newest input, which a replayed cell is not."""
        history = self.shell.history_manager.input_hist_parsed  # type: ignore[union-attr, unused-ignore]
        if self.replayed_source is None:
            return bool(super().quiet())  # type: ignore[no-untyped-call, unused-ignore]
        history.append(self.replayed_source.rstrip("\n"))
        try:
            return bool(super().quiet())  # type: ignore[no-untyped-call, unused-ignore]
        finally:
            history.pop()

    def update_user_ns(self, result: object) -> None:
        if not self.keeps_results:
            return
        super().update_user_ns(result)  # type: ignore[no-untyped-call, unused-ignore]
        if self.shell.user_ns.get(f"_{self.prompt_count}") is result:  # type: ignore[union-attr, unused-ignore]
            self.stored = [*self.stored, self.prompt_count]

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
        publish_result(format_dict, md_dict, self.count)

    def finish_displayhook(self) -> None:
        self._is_active = False


def publish_result(data: Json, metadata: Json | None, count: int) -> None:
    streams.flush()
    content = {"data": images.fit_bundle(data), "metadata": metadata or {}}
    KernelDisplayHook._hooks.publish("execute_result", {"execution_count": count, **content})
