import gc


def run() -> None:
    # The process is short and keeps nearly all that it allocates, so looking for cycles often is wasted time.
    gc.set_threshold(1_000_000)
    from .cli import main

    try:
        main(prog_name="gpugen")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
