"""The `plait` command."""

import signal
import sys

from plait._plait import run_cli


def main() -> int:
    # Python's own handling would defer Ctrl-C until the command ends, and ignore a closed pipe.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return run_cli(["plait", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
