import ctypes
import signal
import socket
import struct
import sys

import pytest

pytest_plugins = ["pytester"]

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


def pytest_addoption(parser):
    parser.addoption(
        "--torture",
        type=int,
        default=1,
        metavar="N",
        help="Run the torture tests on N times as many seeds, starting from --world-seed.",
    )
    parser.addoption(
        "--dask-on-host",
        action="store_true",
        help="Run the Dask tests even where they cannot have a network namespace of their own.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests with a browser or with Dask are slow too. A path or `-m slow` asks for slow tests."""
    for item in items:
        if {"browser", "loopback_only", "briefly_loopback_only"} & set(item.fixturenames):
            item.add_marker("slow")
    if config.args_source is not config.ArgsSource.ARGS and "slow" not in config.option.markexpr:
        config.option.markexpr = f"({config.option.markexpr or 'not slow'}) and not slow"


def pytest_configure():
    """Under `nohup` or in the background these are ignored, and children would inherit that."""
    for name in ("SIGINT", "SIGHUP", "SIGQUIT"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) is signal.SIG_IGN:
            # Unlike SIG_IGN, a handler is not inherited by a child's program.
            is_interrupt = number == signal.SIGINT
            signal.signal(number, signal.default_int_handler if is_interrupt else lambda *_: None)


def _loopback_only(request):
    """Dask may look up a route to a public address, so it gets a network with no way out.

    This is `unshare -n` and `ip link set lo up`, for this thread and all that it starts.
    """
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is not None:
        import fcntl

        with open("/proc/thread-self/ns/net") as usual:
            if libc.unshare(CLONE_NEWNET) == 0:
                with socket.socket() as handle:
                    fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
                assert [name for _, name in socket.if_nameindex()] == ["lo"]
                yield
                assert libc.setns(usual.fileno(), CLONE_NEWNET) == 0
                return
    if not request.config.getoption("--dask-on-host"):
        pytest.skip("Dask needs a network namespace (Linux, as root), or --dask-on-host")
    yield


loopback_only = pytest.fixture(_loopback_only, scope="module", name="loopback_only")
briefly_loopback_only = pytest.fixture(_loopback_only, name="briefly_loopback_only")
