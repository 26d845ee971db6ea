pytest_plugins = ["pytester"]


def pytest_addoption(parser):
    parser.addoption(
        "--torture",
        type=int,
        default=1,
        metavar="N",
        help="Run the torture tests on N times as many seeds, starting from --world-seed.",
    )
