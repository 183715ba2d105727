"""What keeps the tree readable: imports that point one way, and a manual that is complete and linked."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import click
import pytest

from iree_lite.cli import compile, opt, run

ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").glob("*.md"))
LAYERS = [
    "__init__",
    "cli",
    "tuner",
    "runtime",
    "dropin",
    "compiler",
    "parameters",
    "pipeline",
    "passes",
    "backend",
    "interpreter",
    "extensions",
    "rewrite",
    "analysis",
    "dialects",
    "target",
    "support",
]
STAGES = ["optional", "llvm", "memory", "codegen", "schedule", "graph", "normalize"]
FILES = {
    ".".join(path.relative_to(ROOT / "iree_lite").with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "iree_lite").rglob("*.py"))
}


def imported(path):
    """The modules of ours that a file imports, at its top or in a function."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if (inner := name.removeprefix("iree_lite.")) != name:
                    yield inner if inner in FILES else inner.rpartition(".")[0] or "__init__"


IMPORTS = {module: set(imported(path)) for module, path in FILES.items()}
EDGES = [(module, other) for module, others in IMPORTS.items() for other in sorted(others)]


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def test_imports_point_down():
    assert len(EDGES) > len(FILES)
    assert [edge for edge in EDGES if layer(edge[0]) > layer(edge[1])] == []


def test_imports_point_down_between_the_stages():
    def stage(module):
        """The files beside the folders, such as base.py, are below them all."""
        parts = module.split(".")
        assert len(parts) < 3 or parts[1] in STAGES, f"{module} is in no stage"
        return STAGES.index(parts[1]) if parts[1] in STAGES else len(STAGES)

    inner = [edge for edge in EDGES if all(module.startswith("passes.") for module in edge)]
    assert inner and [(a, b) for a, b in inner if stage(a) > stage(b)] == []


def modules_that_match(pattern, stages):
    folders = tuple(f"passes.{stage}." for stage in stages)
    sources = {module: path.read_text() for module, path in FILES.items() if module.startswith(folders)}
    assert sources
    return [module for module, text in sources.items() if re.search(pattern, text)]


def test_the_compilers_passes_do_not_test_for_the_class_of_an_extension_op():
    classes = r"\b(Pad|Attention|ArgCompare|Scan|Sort|Topk|Winograd\w*|linalg_ext\.(Gather|Scatter))Op\b"
    assert modules_that_match(rf"(isinstance|find)\(.*{classes}", STAGES[1:]) == []


def test_code_generation_reads_no_cache_sizes_or_ports():
    numbers = r"target\.(l[123]_\w+|\w+_ports|fma_latency|vector_registers|streams_well)"
    assert modules_that_match(numbers, ["codegen"]) == []


def test_no_modules_import_each_other_in_a_cycle():
    """A package may import its own parts, which name it to import each other."""
    graph = {name: {x for x in others if not name.startswith(f"{x}.")} for name, others in IMPORTS.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_the_interpreter_shares_no_analysis_with_the_passes():
    assert [(a, b) for a, b in EDGES if a.startswith("interpreter") and b.startswith("analysis")] == []


@pytest.mark.parametrize("command", [compile, opt, run])
def test_the_manual_names_every_flag(command):
    named = set(re.findall(r"-[\w-]+", (ROOT / "docs/commands.md").read_text()))
    options = [option for option in command.main.params if isinstance(option, click.Option)]
    assert [option.opts for option in options if not named & set(option.opts)] == []


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield page.parent / name if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manuals_links_lead_somewhere():
    broken = [
        (page.name, file.name, anchor)
        for page in (ROOT / "README.md", *PAGES)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert PAGES and set(PAGES) <= {file for file, _ in links(ROOT / "README.md")}
