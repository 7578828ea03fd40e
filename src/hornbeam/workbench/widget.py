"""The workbench as a notebook's widget."""

from typing import Any

import anywidget

from hornbeam.draw.page import bundle_modules, read_web_asset
from hornbeam.workbench.session import Session


class Workbench(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = bundle_modules("widget.js")
    _css = read_web_asset("page.css")

    def __init__(self, session: Session) -> None:
        super().__init__()

        def handle_message(_: Any, message: dict[str, Any], __: Any) -> None:
            self.send({"id": message["id"], "reply": session.handle_request(message["request"])})

        self.on_msg(handle_message)
