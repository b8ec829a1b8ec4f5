"""The example shop's files, and the warehouse that they give on a laptop."""

from dwa_core.cli.starter import EXAMPLES, copy_new

SHOP = EXAMPLES / "shop"
SHOP_FILES = {
    path.relative_to(SHOP / part).as_posix(): path.read_bytes()
    for part in ("on_time", "late")
    for path in (SHOP / part).glob("*/*")
}


def embedded_shop(site):
    copy_new(SHOP / "project", site.folder)
    for name, content in SHOP_FILES.items():
        site.land(name, content)
    return site.load().snapshot()
