"""Make docs/html-page.png: the page of --html for a small layer, open at its schedule and hot loop.

It needs Chromium, as Debian's `chromium` installs it.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LAYER = """\
func.func @layer(%x: tensor<96x256xf32>, %w: tensor<256x128xf32>, %b: tensor<96x128xf32>) -> tensor<96x128xf32> {
  %m = linalg.matmul ins(%x, %w : tensor<96x256xf32>, tensor<256x128xf32>)
                     outs(%b : tensor<96x128xf32>) -> tensor<96x128xf32>
  %r = math.absf %m : tensor<96x128xf32>
  return %r : tensor<96x128xf32>
}
"""  # noqa: E501


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "picture", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs/html-page.png"
    )
    picture = parser.parse_args().picture.absolute()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "layer.mlir").write_text(LAYER)
        compiler = Path(sys.executable).with_name("iree-lite-compile")
        subprocess.run([compiler, "layer.mlir", "-o", "layer.o", "--html=page.html"], cwd=folder, check=True)
        browser = ["chromium", "--headless", "--hide-scrollbars", "--window-size=1280,960"]
        browser += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser += [f"--user-data-dir={folder}/profile", f"--screenshot={folder}/page.png"]
        user = "nobody" if os.geteuid() == 0 else None  # Chromium's sandbox is not for root.
        if user:
            shutil.chown(folder, user)
        page = Path(folder, "page.html").as_uri() + "#dispatches"
        subprocess.run([*browser, page], cwd=folder, user=user, env=os.environ | {"HOME": folder}, check=True)
        shutil.copyfile(Path(folder, "page.png"), picture)


if __name__ == "__main__":
    main()
