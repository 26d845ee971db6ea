"""A live view of a world in the browser. It needs the `inspector` extra."""

try:
    from .app import Inspector
    from .serving import serve_inspector
except ModuleNotFoundError as error:
    raise ImportError(
        f"The inspector needs {str(error.name).partition('.')[0]}. Install fsm_actors with its "
        '`inspector` extra: pip install ".[inspector]" in its folder.'
    ) from error

__all__ = ["Inspector", "serve_inspector"]
