import gc
import os


def run() -> None:
    # The process is short and keeps nearly all that it allocates, so looking for cycles often is wasted time.
    gc.set_threshold(1_000_000)
    from .cli import main

    try:
        main(prog_name="gpugen")
    except SystemExit as end:
        # Every file is closed by now, and click.echo has flushed all output. Taking each module apart as well would
        # add a twentieth to a small render.
        os._exit(int(end.code or 0))


if __name__ == "__main__":
    run()
