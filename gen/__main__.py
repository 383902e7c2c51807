from .cli import main


def run() -> None:
    main(prog_name="gpugen")


if __name__ == "__main__":
    run()
