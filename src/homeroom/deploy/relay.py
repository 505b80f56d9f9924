"""The FLARE process. It passes bytes between its parent and other sites, and never holds a row or a mask key.

It is a component of the site itself, so there are no jobs: a site that returns needs only to log in.
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.shareable import Shareable, make_reply

from homeroom.deploy.flare_private import run_site
from homeroom.deploy.frames import MOST_BYTES, read_frame, write_frame

_TOPIC = "homeroom"
_TIMEOUT = 30.0  # seconds for one message to arrive


class Relay(FLComponent):
    parent: Connection
    engine: Any = None
    _writing = threading.Lock()

    def handle_event(self, event_type: str, fl_ctx: Any) -> None:
        if event_type == EventType.SYSTEM_START:
            fl_ctx.get_engine().register_aux_message_handler(_TOPIC, self._receive)
            Relay.engine = fl_ctx.get_engine()

    def _receive(self, topic: str, request: Shareable, fl_ctx: Any) -> Shareable:
        content = request.get("content")
        if not isinstance(content, bytes) or len(content) > MOST_BYTES:
            return make_reply(ReturnCode.BAD_REQUEST_DATA)
        with self._writing:
            write_frame(self.parent, str(fl_ctx.get_peer_context().get_identity_name()), content)
        return make_reply(ReturnCode.OK)

    @classmethod
    def send(cls, site: str, content: bytes) -> None:
        request = Shareable({"content": content})
        with cls.engine.new_context() as fl_ctx:
            if site != "server":
                cls.engine.send_aux_request([site], _TOPIC, request, _TIMEOUT, fl_ctx, optional=True)
                return
            reply = cls.engine.send_aux_request(_TOPIC, request, _TIMEOUT, fl_ctx, optional=True)
        if reply.get_return_code(None) not in (ReturnCode.OK, ReturnCode.BAD_REQUEST_DATA):
            # A server that has restarted knows nothing of this login. The parent starts a fresh one.
            os._exit(1)

    @classmethod
    def forward(cls) -> None:
        """Send what the parent writes. The pipe closes however the parent dies, so this never outlives it."""
        senders = ThreadPoolExecutor(32)
        try:
            while (frame := read_frame(cls.parent))[0]:
                if cls.engine:
                    senders.submit(cls.send, *frame)
            senders.shutdown()  # a frame to nobody asks for an orderly end
        finally:
            os._exit(0)


def main(pipe: str, role: str, *arguments: str) -> None:
    Relay.parent = Connection(int(pipe))
    threading.Thread(target=Relay.forward, daemon=True).start()
    sys.argv[1:] = arguments
    run_site(role)
