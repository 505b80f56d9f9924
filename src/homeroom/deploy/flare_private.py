"""All that Homeroom takes from FLARE's private package. tests/deploy/test_flare_private.py says when it has moved.

Messages use the public interface alone: a site's component and its aux messages. These two things have none.
"""

import runpy

CHECKED = "2.9"  # the release of FLARE whose source these were read from


def site_module(role: str) -> str:
    """What FLARE's own `sub_start.sh` runs. That script would start it as another program, outside our confinement."""
    return f"nvflare.private.fed.app.{role}.{role}_train"


def drop_commands() -> None:
    """Leave a client no way to take a job or a command.

    The public hooks, `authorization.json` and AUTHORIZE_COMMAND_CHECK, are consulted only if a request's own headers
    ask for it, so they do not hold against a coordinator that has been taken over.
    """
    from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

    ClientRequestProcessors.request_processors.clear()


def run_site(role: str) -> None:
    """With the arguments in `sys.argv`."""
    if role == "client":
        drop_commands()
    runpy.run_module(site_module(role), run_name="__main__")
