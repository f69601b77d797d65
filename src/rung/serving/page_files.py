"""The page's files, by the paths at which they are served."""

from importlib.resources import files

_FOLDER = files("rung.serving") / "page"
PAGE_FILES = {
    "/": ((_FOLDER / "index.html").read_bytes(), "text/html"),
    "/page.css": ((_FOLDER / "page.css").read_bytes(), "text/css"),
    "/page.js": (b'import "./page/main.js";\n', "text/javascript"),
    **{
        f"/page/{each.name}": (each.read_bytes(), "text/javascript")
        for each in _FOLDER.iterdir()
        if each.name.endswith(".js")
    },
}
