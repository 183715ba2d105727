"""The dispatches of a program, with the lowering_configs that IREE chooses for this machine."""

import subprocess
import sys
import tempfile
from pathlib import Path

from iree_lite.passes.schedule.configure import drop_schedules
from iree_lite.pipeline import Driver


def configured_dispatches(text: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            Path(sys.executable).with_name("iree-compile"),
            "-",
            "--compile-to=executable-configurations",
        ]
        command += ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
        command += [
            "--iree-llvmcpu-target-cpu=host",
            f"--iree-hal-dump-executable-configurations-to={folder}",
        ]
        subprocess.run(command, input=text.encode(), stdout=subprocess.DEVNULL, check=True)
        dumps = [path.read_text() for path in sorted(Path(folder).iterdir())]
    return [dump for dump in dumps if "lowering_config" in dump]


def without_schedules(text: str) -> str:
    driver = Driver()
    module = driver.read(text, "<dispatch>")
    drop_schedules(module)
    return driver.printer(module)
