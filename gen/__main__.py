import gc
import os
import sys


def run() -> None:
    # The process is short and keeps nearly all that it allocates, so looking for cycles often is wasted time.
    gc.set_threshold(1_000_000)
    from .cli import main

    try:
        main(prog_name="gpugen")
    except SystemExit as end:
        # Every file is closed by now. Taking each module apart as well would add a twentieth to a small render.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(end.code or 0))


if __name__ == "__main__":
    run()
